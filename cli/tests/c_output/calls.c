/* Every way in which arguments and results travel, to known code and through pointers. */
#include <alloca.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noinline))
struct pair {
    long a, b;
};
struct mixed {
    long a;
    double b;
};
struct dd {
    double a, b;
};
struct ff {
    float a, b, c;
};
struct big {
    long v[5];
};
struct huge {
    int v[90];
};
struct three {
    char a, b, c;
};
struct twelve {
    int a, b, c;
};

APART struct pair mk(long a, long b) { return (struct pair){a + b, a - b}; }

APART struct pair same(long a, long b, long c) { return (struct pair){a, c}; }

APART struct pair quot(unsigned long a, unsigned long b) { return (struct pair){a / b, a % b}; }

APART struct mixed mm(long a) { return (struct mixed){a * 3, a / 4.0}; }

APART struct dd md(double a) { return (struct dd){a + 1, a * 2}; }

APART struct ff mf(float a) { return (struct ff){a + 1, a * 2, a - 3}; }

APART struct twelve m12(int a) { return (struct twelve){a, a + 1, a * 7}; }

APART struct three m3(int a) { return (struct three){a, a + 1, a * 7}; }

APART struct big mb(long a) {
    struct big b;
    for (int i = 0; i < 5; i++)
        b.v[i] = a * i;
    return b;
}

APART long sb(struct big b, int i) { return b.v[i % 5] + b.v[0]; }

APART long sb2(int x, struct big b, struct big c) { return b.v[1] * x + c.v[4]; }

APART long sh(struct huge h, int i) { return h.v[i % 90] + h.v[89]; }

APART long sp(int x, struct pair p) { return p.a * x + p.b; }

APART long many(long a, long b, long c, long d, long e, long f, long g, int h, char i, long j) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j;
}

APART long many_tail(long a, long b, long c, long d, long e, long f, long g, int h, char i, long j) {
    return many(b, a, c, d, e, f, j, h, i, g);
}

APART double floats(double a, double b, double c, double d, double e, double f, double g, double h, double i, float j,
                    int k) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + k;
}

APART float fid(float a) { return a; }

APART double second(double a, double b) { return b; }

APART long vsum(int n, ...) {
    va_list ap;
    va_start(ap, n);
    long s = 0;
    while (n--)
        s = s * 3 + va_arg(ap, long);
    va_end(ap);
    return s;
}

APART double vdsum(double scale, int n, ...) {
    va_list ap;
    va_start(ap, n);
    double s = 0;
    while (n--) {
        s += va_arg(ap, double);
        s += va_arg(ap, int);
    }
    va_end(ap);
    return s * scale;
}

APART long vone(int op, ...) {
    va_list ap;
    va_start(ap, op);
    long r = op ? va_arg(ap, long) : 5;
    va_end(ap);
    return r;
}

APART long vlate(long a, long b, long c, long d, long e, long f, long g, ...) {
    va_list ap;
    va_start(ap, g);
    long r = va_arg(ap, long) * 2 + a + f + g;
    r += va_arg(ap, long);
    va_end(ap);
    return r;
}

APART void say(const char *f, ...) {
    va_list ap;
    va_start(ap, f);
    vprintf(f, ap);
    va_end(ap);
}

APART long fill(long *p, int n) {
    long s = 0;
    for (int i = 0; i < n; i++)
        s += p[i] = i * i;
    return s;
}

APART long vla(int n) {
    long s = 0;
    for (int k = 1; k < n; k++) {
        long a[k];
        s += fill(a, k) + a[k - 1];
    }
    return s;
}

APART long alc(int n) {
    long *l[4] = {0};
    for (int k = 0; k < n; k++) {
        l[k] = alloca(32);
        fill(l[k], 4);
        l[k][0] = k;
    }
    long s = 0;
    for (int k = 0; k < n; k++)
        s = s * 5 + l[k][0] + l[k][3];
    return s;
}

APART long aligned(int n) {
    _Alignas(64) long a[16];
    long s = fill(a, n);
    return s + ((unsigned long)a & 63) + many(1, 2, 3, 4, 5, 6, a[1], 8, 9, a[2]);
}

APART long bigframe(int n) {
    long a[9000];
    return fill(a, n) + a[n / 2];
}

APART __int128 wide(__int128 a, long b) { return a * b + 1; }

APART _Bool odd(int a) { return a & 1; }

APART void out(int *p) { *p = 77; }
__thread int counter = 5;
static __thread long hidden[4];

APART int bump(int i) {
    hidden[i & 3] += ++counter;
    return hidden[1] + counter;
}
long (*volatile pmany)(long, long, long, long, long, long, long, int, char, long) = many;
struct pair (*volatile pmk)(long, long) = mk;
long (*volatile psp)(int, struct pair) = sp;
struct dd (*volatile pmd)(double) = md;
double (*volatile psecond)(double, double) = second;
float (*volatile pfid)(float) = fid;
long (*volatile psb)(struct big, int) = sb;
long (*volatile psh)(struct huge, int) = sh;
long (*volatile pv)(int, ...) = vsum;
double (*volatile pfloats)(double, double, double, double, double, double, double, double, double, float, int) = floats;
struct mixed (*volatile pmm)(long) = mm;

APART long through(long a, long b, long c, long d, long e, long f, long g, int h, char i, long j) {
    return pmany(a, b, c, d, e, f, g, h, i, j);
}

APART double fthrough(double a, double b) { return psecond(a, b); }

APART double fthrough1(double a, double b) { return psecond(a, b) + 1; }

APART struct pair pthrough(long a) { return pmk(a, 3); }

APART float chain(float a) { return pfid(pfid(a)); }

APART long pchain(long a) { return psp(2, pmk(a, 9)); }
static int cmp(const void *a, const void *b) { return *(int *)a - *(int *)b; }
volatile int one = 1;
#define SHOW(x) printf(#x " %ld\n", (long)(x))
#define SHOW_FLOAT(x) printf(#x " %g\n", (double)(x))
int main(void) {
    int o = one;
    struct huge h;
    for (int i = 0; i < 90; i++)
        h.v[i] = i * o;
    SHOW(mk(o, 2).b);
    SHOW(same(o, 2, 3).b);
    SHOW(quot(17, o + 4).b);
    SHOW_FLOAT(mm(o).b);
    SHOW(mm(o).a);
    SHOW_FLOAT(md(o).b);
    SHOW_FLOAT(mf(o).b);
    SHOW_FLOAT(mf(o).c);
    SHOW(m12(o).c);
    SHOW(m3(o).c);
    SHOW(sb(mb(o), 3));
    SHOW(sb2(o, mb(2), mb(3)));
    SHOW(sh(h, 40));
    SHOW(sp(o, mk(5, 6)));
    SHOW(many(o, 2, 3, 4, 5, 6, 7, 8, 9, 10));
    SHOW(many_tail(o, 2, 3, 4, 5, 6, 7, 8, 9, 10));
    SHOW_FLOAT(floats(o, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
    SHOW_FLOAT(fid(o));
    SHOW_FLOAT(second(o, 4));
    SHOW(vsum(8, 1L, 2L, 3L, 4L, 5L, 6L, 7L, (long)o));
    SHOW_FLOAT(vdsum(0.5, 9, 1., 1, 2., 2, 3., 3, 4., 4, 5., 5, 6., 6, 7., 7, 8., 8, 9., o));
    SHOW(vone(0));
    SHOW(vone(o, 44L));
    SHOW(vlate(1, 2, 3, 4, 5, 6, 7, 8L, 9L));
    say("%d %s %g\n", o, "x", 2.5);
    SHOW(vla(o + 5));
    SHOW(alc(o + 2));
    SHOW(aligned(o + 9));
    SHOW(bigframe(8000 + o));
    SHOW(wide((__int128)o << 70, 3) >> 64);
    SHOW(odd(o));
    int x;
    out(&x);
    SHOW(x);
    SHOW(bump(o));
    SHOW(bump(2));
    SHOW(pmany(o, 2, 3, 4, 5, 6, 7, 8, 9, 10));
    SHOW(pmk(o, 8).b);
    SHOW_FLOAT(pmd(o).b);
    SHOW(psb(mb(o), 2));
    SHOW(psh(h, 7));
    SHOW(pv(7, 1L, 2L, 3L, 4L, 5L, 6L, 7L));
    SHOW_FLOAT(pfloats(o, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
    SHOW_FLOAT(pmm(o).b);
    SHOW(through(o, 2, 3, 4, 5, 6, 7, 8, 9, 10));
    SHOW_FLOAT(fthrough(o, 6));
    SHOW_FLOAT(fthrough1(o, 6));
    SHOW(pthrough(o).b);
    SHOW_FLOAT(chain(o + 0.5f));
    SHOW(pchain(o));
    int v[] = {5, o, 3, 9, -2};
    qsort(v, 5, sizeof *v, cmp);
    SHOW(v[1]);
    SHOW(ldiv(17, o + 4).rem);
    printf("%d %d %d %d %d %d %d %g %g %g %g %g %g %g %g %g %d\n", o, 2, 3, 4, 5, 6, 7, 1., 2., 3., 4., 5., 6., 7., 8.,
           9., 8);
    return 0;
}
