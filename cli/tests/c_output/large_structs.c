/* Structs that are passed by value on the stack. */
#include <stdio.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

struct order { long price, count, fee; };
struct mixed { double rate; const char *label; long days; };
struct narrow { int a, b; short c; char tail[14]; };

APART long cost(const struct order *order) { return order->price * order->count + order->fee; }
APART long with_tip(struct order order) { return cost(&order) + 2; }
APART long scaled(int factor, struct order order) { return order.price * factor + order.fee; }
APART long after(struct order order, long first, double second) { return order.count * first + order.fee * second; }

APART double interest(struct mixed terms, double sum) { return sum * terms.rate * terms.days + terms.label[1]; }
APART int pick(struct narrow narrow, int at) { return narrow.tail[at] + narrow.b; }

APART void raise_fee(struct order *order) { order->fee += order->count; }
APART long raised(long extra, struct order order) {
    raise_fee(&order);
    return order.fee + extra;
}

APART long many(long a, long b, long c, long d, long e, long f, long g, long h, long i) { return a + b + c + d + e + f + g * h + i; }

int main(int argc, char **argv) {
    struct order order = {7 + argc, 3, 5};
    struct narrow narrow = {1, 2, 3, "thirteen long"};
    printf("%ld %ld %ld\n", with_tip((struct order){7, 3, 5}), scaled(3, order), after(order, 4, 1.5));
    printf("%g %d\n", interest((struct mixed){0.25, "loan", 30}, 8), pick(narrow, argc + 4));
    printf("%ld %ld %ld\n", raised(9, order), order.fee, many(1, 2, 3, 4, 5, 6, 7, 8, argc));
    return !argv;
}
