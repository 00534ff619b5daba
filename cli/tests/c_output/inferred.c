/* Types that only the uses of pointers show. */
#include <stdio.h>

#define APART __attribute__((noinline))

struct span { long start; int length; char kind; };
struct circle { double radius, ratio; };
struct label { char tag; int size; };
struct slot { void *item; char tag; };
struct stack { struct slot *top, *base; };

APART void widen(struct span *span, int by) { span->start -= by, span->length += 2 * by, span->kind = 'w'; }

APART long local_span(long start) {
    struct span span = {start, 3, 0};
    widen(&span, 4);
    return span.start * span.length + span.kind;
}

APART double area(struct circle *circle) { return circle->ratio * circle->radius * circle->radius; }
APART int size_of(struct label *label) { return label->tag + label->size; }

APART void push(struct stack *stack, void *item, char tag) {
    stack->top->item = item, stack->top->tag = tag;
    stack->top++;
}

APART int measure(struct slot *top) {
    int total = 0;
    for (; top[-1].tag != 'a'; top--)
        total += top[-1].tag == 'c' ? area(top[-1].item) + top[-3].tag : size_of(top[-1].item) + top[2].tag;
    return total;
}

unsigned char window[64];

APART int slide(int at) {
    __builtin_memcpy(window + 8, &at, sizeof at);
    window[at & 31] += 3;
    return window[at >> 1 & 31] + window[at >> 2 & 31];
}

const short table[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}};

APART int cell(unsigned row, unsigned column) { return table[row % 3][column & 3]; }

APART long wide(long a, long b) { return a * 3 + b; }
APART long low_half(long x) { return wide((unsigned)x, x) + 1; }

int main(void) {
    static struct slot slots[8];
    static struct circle circle = {2, 3};
    static struct label label = {5, 6};
    static struct stack stack = {slots + 1, slots};
    push(&stack, 0, 'a'), push(&stack, &circle, 'c'), push(&stack, &label, 'l');
    printf("%ld %d %d %ld\n", local_span(10), slide(17) + cell(4, 6), measure(stack.top), low_half(-5));
}
