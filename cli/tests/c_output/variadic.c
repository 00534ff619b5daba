/* Variadic functions. Those whose names start with `hands_` only hand their lists on. */
#include <stdarg.h>
#include <stdio.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

struct sink {
    FILE *file;
    int level;
};

APART void hands_on(const char *format, ...) {
    va_list list;
    va_start(list, format);
    vprintf(format, list);
    va_end(list);
}

APART int hands_with_buffer(int extra, double scale, const char *format, ...) {
    char text[64];
    va_list list;
    va_start(list, format);
    int count = vsnprintf(text, sizeof text, format, list);
    va_end(list);
    text[count & 63] = 0;
    puts(text);
    return (count + extra) * scale;
}

APART void hands_twice(const char *format, ...) {
    va_list list;
    va_start(list, format);
    int count = vsnprintf(0, 0, format, list);
    va_end(list);
    if (count > 3) {
        va_start(list, format);
        vprintf(format, list);
        va_end(list);
    }
}

APART void hands_two(const char *format, ...) {
    va_list first, second;
    va_start(first, format);
    va_start(second, format);
    vprintf(format, second);
    vprintf(format, first);
    va_end(first);
    va_end(second);
}

APART void hands_if_wanted(struct sink *sink, int level, const char *format, ...) {
    if (level < sink->level)
        return;
    va_list list;
    va_start(list, format);
    vfprintf(sink->file, format, list);
    va_end(list);
}

APART long hands_after_six(long a, long b, long c, long d, long e, const char *format, ...) {
    va_list list;
    va_start(list, format);
    long count = vprintf(format, list);
    va_end(list);
    return count + a + 2 * b + 3 * c + 4 * d + 5 * e;
}

APART void copies(const char *format, ...) {
    va_list list, copy;
    va_start(list, format);
    va_copy(copy, list);
    vprintf(format, list);
    vprintf(format, copy);
    va_end(copy);
    va_end(list);
}

APART void takes_one(int unused, ...) {
    va_list list;
    va_start(list, unused);
    const char *format = va_arg(list, const char *);
    vprintf(format, list);
    va_end(list);
}

APART int takes_the_rest(const char *format, ...) {
    va_list list;
    va_start(list, format);
    vprintf(format, list);
    int last = va_arg(list, int);
    va_end(list);
    return last;
}

APART float hands_after_float(const char *format, float scale, int extra, ...) {
    va_list list;
    va_start(list, extra);
    int count = vprintf(format, list);
    va_end(list);
    return count * scale + extra;
}

/* The callee reaches from the list to its neighbour. */
struct job {
    va_list list;
    long scratch[4];
};

APART void run_job(struct job *job, const char *format) {
    for (int i = 0; i < 4; i++)
        ((volatile long *)job->scratch)[i] = i;
    vprintf(format, job->list);
}

APART void hands_in_struct(const char *format, ...) {
    struct job job;
    va_start(job.list, format);
    run_job(&job, format);
    va_end(job.list);
}

APART double sums(int count, ...) {
    va_list list;
    va_start(list, count);
    double sum = 0;
    while (count--) {
        sum += va_arg(list, int);
        sum *= va_arg(list, double);
    }
    va_end(list);
    return sum;
}

/* gcc finds the first stack argument only by rounding up an address inside it. */
__attribute__((noinline)) double takes_extended(int count, ...) {
    va_list list;
    va_start(list, count);
    long double first = va_arg(list, long double);
    double second = va_arg(list, double);
    va_end(list);
    return first + second;
}

int main(void) {
    struct sink sink = {stdout, 2};
    hands_on("%s %g %d %d %d %d %d %d\n", "tide", 2.5, 1, 2, 3, 4, 5, 6);
    hands_on("%g %g %g %g %g %g %g %g %g %g %d\n", 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11);
    hands_on("none\n");
    printf("%d\n", hands_with_buffer(1, 2.5, "%d %g %d %d %d %d", 3, 4.5, 5, 6, 7, 8));
    hands_twice("%d %f\n", 1, 2.0);
    hands_twice("%d", 1);
    hands_two("%d %g\n", 7, 0.25);
    hands_if_wanted(&sink, 1, "%d\n", 8);
    hands_if_wanted(&sink, 3, "%d %g\n", 9, 1.5);
    printf("%ld\n", hands_after_six(1, 2, 3, 4, 5, "%d %g %d\n", 6, 7.5, 8));
    hands_in_struct("%d %g %d\n", 18, 19.5, 20);
    copies("%d %g\n", 10, 11.5);
    takes_one(0, "%d %g\n", 12, 13.5);
    printf("%d\n", takes_the_rest("%d\n", 14, 15));
    printf("%g\n", hands_after_float("%g %d\n", 1.5f, 2, 16.5, 17));
    printf("%g\n", sums(7, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 6.5, 7, 7.5));
    printf("%g\n", takes_extended(2, 1.5L, 2.25));
    return 0;
}
