/* Calls every sample function on many inputs, and prints a digest of each one's results. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct meter { int reads, total; };
struct node { struct node *next; long weight; };

int tenths_and_fifths(int), thirds(int, int), weeks(int), band(int, int), record(struct meter *, int), clamp(int, int, int);
unsigned fold(const int *, int), product_after_join(unsigned, unsigned, int, unsigned *), gcd(unsigned, unsigned);
unsigned long long digit_sum(unsigned long long);
long weight_up_to(const struct node *, long);
double blend(double, double, int);

static const int inputs[] = {0, 1, 2, 3, 4, 5, 7, 10, 39, -1, -7, -40, 1000, 65536, INT_MAX, INT_MAX - 1, INT_MIN, INT_MIN + 1};
enum { COUNT = sizeof inputs / sizeof *inputs };

#define DIGEST(call) { \
    unsigned long long digest = 0; \
    for (int i = 0; i < COUNT * COUNT * COUNT; i++) { \
        int a = inputs[i % COUNT], b = inputs[i / COUNT % COUNT], c = inputs[i / COUNT / COUNT]; \
        struct meter meter = {i % 9, a}; \
        struct node last = {0, b}, first = {&last, a}; \
        unsigned out[2] = {0}; \
        digest = digest * 1000003 + (long long)(call); \
        digest = digest * 31 + meter.reads + meter.total + out[0] + 3ull * out[1]; \
    } \
    printf("%s %llx\n", #call, digest); \
}

int main(void) {
    DIGEST(tenths_and_fifths(a))
    DIGEST(thirds(a, b))
    DIGEST(weeks(a))
    DIGEST(digit_sum((unsigned long long)a * b))
    DIGEST(band(a, b))
    DIGEST(fold(inputs, i % (COUNT + 2) - 1))
    DIGEST(record(&meter, b))
    DIGEST(product_after_join(a, b, c, out))
    DIGEST(clamp(a, b, c))
    DIGEST(weight_up_to(i % 7 ? &first : 0, c))
    DIGEST(gcd(a, b))
    DIGEST(blend(a, b, c % 1000) * 16)
}
