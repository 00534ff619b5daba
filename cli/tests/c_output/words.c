/* A program whose C has as many of the printer's own words as can be. It needs a function `words`. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

int words(void);
extern int missing __attribute__((weak));
int shown[4] = {1, 2, 3, 4}, beside[4] = {5, 6, 7, 8};
static char letters[16], others[16];
static const short rows[2][3] = {{1, 2, 3}, {4, 5, 6}};
static const char *texts[] = {"one", "two"}, **chosen = texts;
static __thread int own[2];
static jmp_buf back;
static enum colour { RED, GREEN } colour;
struct node { struct node *next; unsigned low : 3, high : 9; union { long whole; char part; }; };
struct three { long x, y, z; };
typedef float floats __attribute__((vector_size(16)));

__attribute__((constructor)) static void first(void) { colour = GREEN; }
__attribute__((destructor)) static void last(void) { puts(*chosen); }
__attribute__((weak, section("apart"), aligned(128))) int hook(int x) { return x + (&missing != 0); }
__attribute__((visibility("protected"))) int guarded(int x) { return x + 1; }
int second_name(int) __attribute__((alias("guarded")));
APART size_t strnlen(const char *text, size_t most) { return most && *text ? 1 + strnlen(text + 1, most - 1) : 0; }
APART __int128 wide(long x) { return (__int128)x * shown[x & 3]; }
APART long by_value(struct three all) { return all.x + all.y * all.z; }
APART floats doubled(floats x) { return x + x; }
APART long double longer(long double x) { return x * 3; }
APART int forward(int (*to)(int), int x) { return to(x); }
APART static void leave(void) { longjmp(back, 1); }

APART int sum(int count, ...) {
    va_list one, two;
    va_start(one, count);
    va_start(two, count);
    int total = va_arg(two, int);
    while (count--) total += va_arg(one, int);
    va_end(one);
    return total;
}

APART int tangle(int x) {
    if (x & 1) goto inside;
    do {
        others[x & 15] += 3;
    inside:
        x += letters[x & 15] + 2;
    } while (x < 9);
    return x;
}

APART long walk(struct node *node) {
    long total = 0;
    for (; node; node = node->next) total += node->low + node->high + node->whole + node->part;
    return total;
}

APART int grow(int count) {
    int total = 0;
    for (int round = 1; round < 3; round++) {
        char room[count + round];
        total += snprintf(room, sizeof room, "%d", count);
    }
    return total;
}

APART int parse(const char *text) {
    union { long whole; int halves[2]; char bytes[8]; } mixed = {0};
    int left, right;
    sscanf(text, "%d %d %d", &left, &right, &mixed.halves[1]);
    return left + right + mixed.whole % 7 + mixed.bytes[0] + mixed.halves[0] + !!isdigit(*text);
}

int main(int count, char **arguments) {
    struct node tail = {0, 1, 2, {3}}, head = {&tail, 4, 5, {6}};
    if (!setjmp(back)) leave();
    own[count & 1] = __sync_fetch_and_add(&beside[count & 3], 1);
    printf("%d %d %d %d\n", sum(2, 3, 4), tangle(count), grow(count), parse("1 2 3"));
    printf("%ld %ld %d\n", walk(&head), by_value((struct three){1, 2, count}), (int)(wide(count) >> 64));
    printf("%g %Lg %d\n", doubled((floats){1, count})[1], longer(count), forward(hook, second_name(count)));
    int failed = open("", O_WRONLY | O_CREAT, 0644);
    printf("%d %d %d\n", failed, errno == ENOENT, colour == GREEN);
    printf("%d %d %zu\n", own[1], rows[count & 1][count], strnlen(chosen[count], 9));
    printf("%d\n", words());
    return 0;
}
