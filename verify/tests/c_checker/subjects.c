/* The functions whose printed C `wrong_variants.rs` breaks. */
#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>

#define LOCAL static __attribute__((noipa))
struct node { int key; short tag; long weight; struct node *next; };
struct pair { long low, high; };
typedef unsigned lanes __attribute__((vector_size(16)));

int counter;
extern void hook(void) __attribute__((weak));

LOCAL long twice(long x) { return 2 * x; }
LOCAL long thrice(long x) { return 3 * x; }
LOCAL int bump(int *p) { return ++*p; }
LOCAL void fill(long *p, long x) { p[0] = x, p[1] = ~x, p[2] = x * x; }
LOCAL long blend(long a, long b, long c) { return a * b - c; }
LOCAL double last(double a, double b, double c, double d, double e, double f, double g, double h, double i) {
    return a - b - c - d - e - f - g - h - i;
}

long widen(int x, long y) { return (signed char)x + y; }
unsigned group(unsigned a, unsigned b, unsigned c) { return (a ^ b) * c; }
unsigned wrap(unsigned a, unsigned b) { return a + b; }
unsigned shift(unsigned a, unsigned n) { return a << (n & 31); }
unsigned rotate(unsigned a, unsigned n) { return a << (n & 31) | a >> (-n & 31); }
unsigned long fibonacci(unsigned char n) {
    unsigned long a = 0, b = 1;
    while (n--) { unsigned long c = a + b; a = b; b = c; }
    return a;
}
int greet(void) { return puts("hello, world") + 1; }
long dispatch(unsigned op, long x, long y) {
    switch (op) {
    case 0: return x + y;
    case 1: return x - y;
    case 2: return x * y;
    case 3: return x & y;
    case 4: return x >> 3;
    case 5: return ~y;
    default: return 7;
    }
}
int search(unsigned char *p, unsigned char rows, int *seen) {
    int i;
    for (i = 0; i < rows; i++) {
        for (volatile unsigned char *q = p + 8 * i; *q & 1; q++) {
            if (*q & 2) goto found;
            ++*seen;
        }
        *seen ^= 5;
    }
found:
    return i + *seen;
}
struct pair split(long a, long b) { return (struct pair){a + b, a ^ b}; }
long pass(long a, long b) { return blend(a, b, a ^ b) + 1; }
long both(long a) { return twice(a) ^ thrice(a + 1); }
long framed(long x) { long cells[3]; fill(cells, x); return cells[0] ^ cells[1] ^ cells[2]; }
int acknowledge(volatile int *port) { (void)*port; return 1; }
int exchange(int *p, int *q, int x) { int old = *p; *q = x; return old; }
int around(int *p) { int before = *p; return bump(p) ^ before; }
long weigh(struct node *n) { return n->key + n->tag + n->weight + n->next->weight; }
int tally(int x) { counter ^= x; return counter; }
int maybe(void) { if (hook) hook(); return 1; }
double fused(double a, double b, double c) { return a * b + c; }
float narrow(float a, int b) { return a / b; }
void spread(lanes *p, lanes *q) { *p ^= *q; }
int record(FILE *out) { return fwrite("ab\0cd", 1, 6, out) == 6; }
double ninth(double x) { return last(x, x, x, x, x, x, x, x, x + 1) * x; }
long grow(long n) {
    long sum = 0;
    for (long i = 0; i < (n & 3); i++) { long cells[i + 3]; fill(cells, i); sum ^= cells[1]; }
    return sum;
}
double upward(double a, double b) {
    fesetround(FE_UPWARD);
    volatile double c = a / b;
    fesetround(FE_TONEAREST);
    return c;
}
int relay(const char *format, ...) {
    va_list list;
    va_start(list, format);
    int count = vprintf(format, list);
    va_end(list);
    return count;
}
int next_of(va_list list) { return printf("%ld", va_arg(list, long)); }

void banner(char *out) { __builtin_strcpy(out, "high water at noon"); }
int is_tagged(const char *p) { return __builtin_memcmp(p, "WAVE", 4) == 0; }
