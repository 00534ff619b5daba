/* Calls and jumps whose shape the code barely shows. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))

static unsigned __int128 product(unsigned long a, unsigned long b) { return (unsigned __int128)a * b; }
unsigned __int128 (*multiply)(unsigned long, unsigned long) = product;

typedef struct { float x, y; } Point;
static Point turned(Point p) { return (Point){-p.y, p.x}; }
Point (*turn)(Point) = turned;

struct row { long cells[5]; };
struct row first = {{1, 2, 3, 4, 5}}, second = {{10, 20, 30, 40, 50}};
APART long pick(struct row a, struct row b, unsigned long i) { return a.cells[i % 5] - b.cells[i / 5 % 5]; }

APART int interpret(const unsigned char *code) {
    static const void *const steps[] = {&&add, &&twice, &&stop};
    int total = 0;
    goto *steps[*code++];
add:
    total += 3;
    goto *steps[*code++];
twice:
    total *= 2;
    goto *steps[*code++];
stop:
    return total;
}

struct sink { char *end; size_t room; };
APART int spell(struct sink *sink, int count) {
    char text[64], *at = text;
    for (int i = 0; i < count; i++) {
        *at++ = 'a' + i;
        if (i % 3 == 0) *at++ = '-';
    }
    size_t left = at - text;
    for (at = text; left;) {
        size_t part = left < sink->room ? left : sink->room;
        memcpy(sink->end, at, part);
        sink->end += part, at += part, left -= part;
    }
    return count;
}

static jmp_buf way_back;
APART void leave_after(int round) { if (round > 2) longjmp(way_back, 1); }
APART int rounds(void) {
    volatile int count = 0;
    if (setjmp(way_back)) return count;
    for (;;) leave_after(++count);
}

static __thread int tally;
APART static void bump(void) { tally += puts("bump"); }
APART int bumped(void) { bump(); return tally * 3; }

int main(int argc, char **argv) {
    static char line[99];
    struct sink sink = {line, 4};
    double d = argc;
    Point point = turn((Point){argc, 2});
    spell(&sink, argc + 9);
    printf("%g %g %g %g %g %g %g %g %g %s\n", d, d, d, d, d, d, d, d, d + 1, line);
    printf("%lx %g %g\n", (unsigned long)(multiply(-1, argc + 6) >> 64), point.x, point.y);
    printf("%ld %d\n", pick(first, second, argc + 11), interpret((const unsigned char[]){0, argc, 0, 1, 1, 2}));
    printf("%d\n", rounds());
    printf("%d\n", bumped());
    return 0;
}
