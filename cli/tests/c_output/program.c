/* A program with each kind of data and call that the printed C has to carry. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define APART __attribute__((noinline))

struct shape { const char *name; int (*area)(int); short sides; double scale; struct shape *next; };
struct pair { long whole; double part; };
struct big { long a, b, c, d; };

static int before[4] = {1, 2, 3, 4};
int exported[5] = {10, 20, 30, 40, 50};
static int after[26] = {7, 6, 5, [25] = 9};
int *inside = &exported[2], *past = before + 4;
long zeroed[40];
static char scratch[100];
int shared __attribute__((common));
extern int other_name[5] __attribute__((alias("exported")));
extern int missing __attribute__((weak));
__attribute__((visibility("hidden"))) const float limits[] = {-0.0f, 1e-40f, __builtin_inff(), __builtin_nanf("5")};
__thread int own = 5;
static __thread long own_table[4];
static const unsigned looks_like_text[] = {'A', 0, 'B', 7};
static const char *const words[] = {"zero", "one \"quoted\"\\", "two?" "?/", "*/ \033[0m\377"};
static jmp_buf escape;
static int started;

static APART int square(int side) { return side * side; }
APART int triangle(int side) { return side * (side + 1) / 2; }
int three_sided(int) __attribute__((alias("triangle")));
__attribute__((weak)) int replaceable(void) { return 1; }
__attribute__((constructor)) static void start(void) { started = 42; }

static struct shape shapes[] = {{"square", square, 4, 0.5, shapes + 1}, {"triangle", triangle, 3, -2.25, 0}};

APART const char *season(int month) {
    switch (month) {
    case 0: return "winter";
    case 1: return "spring";
    case 2: return "summer";
    case 3: return "autumn";
    case 4: return "monsoon";
    default: return "";
    }
}

APART double mix(const char *kinds, ...) {
    va_list list;
    double sum = 0;
    va_start(list, kinds);
    for (; *kinds; kinds++) sum = 2 * sum + (*kinds == 'd' ? va_arg(list, double) : va_arg(list, int));
    va_end(list);
    return sum;
}

APART void say(const char *format, ...) {
    va_list list;
    va_start(list, format);
    vfprintf(stdout, format, list);
    va_end(list);
}

APART long many(long a, int b, char c, long d, short e, long f, long g, int h, float i) { return a - b + c * d - e + f * g - h + i; }
APART struct pair split(double x) { return (struct pair){x, x - (long)x}; }
APART long by_value(struct big big, int k) { return big.a * k + big.b - big.c * big.d; }
APART __int128 wide(__int128 a, long b) { return a * b / 7; }
static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
static APART void leave(int code) { longjmp(escape, code); }

APART int on_stack(int count) {
    int values[count];
    for (int i = 0; i < count; i++) values[i] = i * 7919 % 13;
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

APART int letters(const char *text) {
    int sum = 0;
    for (; *text; text++) sum += after[*text - 'a']++;
    for (int *p = before; p != past; p++) sum += (*p)++;
    return sum;
}

APART int between_blocks(int count) {
    char *from = malloc(count), *to = malloc(count);
    for (int i = 0; i < count; i++) from[i] = i * i;
    for (int i = 0; i < count; i++) to[i] = from[i] ^ from[i / 2];
    return to[count - 1] + to[1];
}

int main(int argc, char **argv) {
    for (struct shape *shape = shapes; shape; shape = shape->next)
        printf("%s %d %g\n", shape->name, shape->area(shape->sides + argc), shape->scale);
    for (int i = 0; i < 5 + argc; i++) {
        zeroed[i * 7] += exported[i % 5] + looks_like_text[i & 3];
        own_table[i & 3] += own++;
        scratch[i] = 'a' + i;
        printf("%s|%s|%ld %ld %a\n", season(i), words[i & 3], zeroed[i * 7], own_table[i & 3], limits[i & 3]);
    }
    printf("%d %d %d %d %d\n", *inside, other_name[argc], !&missing, started, three_sided(argc + 3) + replaceable());
    printf("%g\n", mix("iddiiiiiiddddddddi", 1, 2.5, 3.5, 4, 5, 6, 7, 8, 9, .1, .2, .3, .4, .5, .6, .7, .8, argc));
    say("%s %d %g %ld %d %d %d %d\n", scratch, argc, 1.5, -3L, 4, 5, 6, 7);
    printf("%ld %ld\n", many(argc, -2, -3, 4, -5, 6, 7, -8, 9.5f), by_value((struct big){argc, 2, 3, 4}, 5));
    struct pair pair = split(argc + 2.75);
    printf("%ld %g %ld\n", pair.whole, pair.part, (long)(wide((__int128)argc << 70, -99) >> 40));
    printf("%d %d %d %zu\n", on_stack(argc + 8), letters("zebra"), between_blocks(argc + 40), wcslen(&L"wide"[argc]));
    printf("%d\n", __atomic_fetch_add(&shared, 3, __ATOMIC_SEQ_CST));
    printf("%d\n", __sync_val_compare_and_swap(&shared, 3, argc));
    if (!setjmp(escape)) leave(1);
    fputs(argv[argc] ? "more\n" : "done\n", stdout);
    return shared - 1;
}
