/* Locals, lists, arrays and unions, for the types that are declared or inferred. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))

struct hook { struct hook *next; };
struct job { int id, priority; long budget; struct hook hook; };
struct row { int a, b, c, d, e; };
struct table { struct row *rows; int count; short marks[4]; int after; };
union cell { long whole; struct { char low, high; } bytes; };

APART int widths(int n) {
    char caption[16];
    int written = 0;
    for (int row = 0; row < n; row++) written += snprintf(caption, sizeof caption, "%d", row);
    return written;
}

APART void bump(int *counter) { ++*counter; }

APART int lone_scalar(int start) {
    int counter = start, other = start * 2;
    bump(&counter);
    return counter + other;
}

APART int sum(const int *from, const int *to) { return from == to ? 0 : *from + sum(from + 1, to); }

/* The end of one array is the start of its neighbour, and the literal has no name. */
APART int neighbours(int seed) {
    int first[4] = {seed, 1, 2, 3}, second[4] = {4, 5, 6, seed}, tally = seed;
    const int *unnamed = (int[]){seed, 9};
    tally += sum(first, first + 4) + sum(second, second + 4);
    return tally + sum(unnamed, unnamed + 2) + first[seed & 3];
}

APART void back(int *end) { end[-1] += 10; }

APART int past_the_end(int x) {
    int above = x, value = 3;
    back(&value + 1);
    return value + above;
}

/* gcc gives the array and the longer literal one slot. */
APART int shared_slot(int x) {
    int total = x;
    total++;
    { int few[8] = {1, 2, 3, 4}; total += sum(few, few + 8); }
    { const int *many = (int[16]){[15] = x}; total += sum(many, many + 16); }
    return total;
}

struct item { long key; struct hook hook; };

APART long key_of(struct hook *hook) { return ((struct item *)((char *)hook - offsetof(struct item, hook)))->key; }

APART long item_by_value(struct item item) {
    long key = key_of(&item.hook);
    return key;
}

APART long item_in_frame(long key) {
    volatile int tick = 0;
    tick++;
    struct item item = {key};
    return key_of(&item.hook);
}

APART long load(struct hook *hook) {
    long total = 0;
    for (; hook; hook = hook->next) {
        struct job *job = (struct job *)((char *)hook - offsetof(struct job, hook));
        total += job->priority * job->budget;
    }
    return total;
}

APART long budget_of(struct job *job) { return job->budget + job->id; }

struct node { long value; struct node *next; };

APART long walk(const struct node *node) {
    long total = 0;
    for (; node; node = node->next) total += node->value;
    return total;
}

APART void audit(struct table *table) {
    for (int i = 0; i < table->count; i++) printf("%d\n", table->rows[i].c + table->rows[i].e);
}

/* The index leaves the array, as a flattened or a biased one does. */
APART int stray(struct table *table, int index) {
    table->after = 1;
    *(short *)((char *)table + offsetof(struct table, marks) + 2 * (long)index) = 7;
    __asm__ volatile("" : : : "memory");
    return table->after;
}

APART void reset(struct row *row) { row->a = 0, row->b = 7; }

APART long both_views(union cell *cell, long *extra) {
    cell->whole += *extra;
    __asm__ volatile("" : : : "memory");
    return cell->bytes.high;
}

APART size_t shout(const char *text) {
    size_t size = strlen(text);
    puts(text);
    return size * size;
}

int main(void) {
    struct job second = {2, 5, 70, {0}}, first = {1, 3, 40, {&second.hook}};
    struct node tail = {4, 0}, head = {3, &tail};
    struct row rows[2] = {{1, 2, 3, 4, 5}, {6, 7, 8, 9, 10}};
    struct table table = {rows, 2, {0}, 0};
    union cell cells[2] = {{0x1234}};
    long extra = 0x100;
    audit(&table);
    reset(rows);
    printf("%d %d %d\n", widths(12), lone_scalar(4), neighbours(6));
    printf("%ld %ld %ld\n", load(&first.hook), budget_of(&first), walk(&head));
    printf("%d %d %ld\n", stray(&table, 4), rows[0].b, both_views(cells, &extra));
    printf("%d %d %ld %ld\n", past_the_end(2), shared_slot(5), item_by_value((struct item){42}), item_in_frame(43));
    return shout("done") != 16;
}
