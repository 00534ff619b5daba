/* What compilers rewrite, in the form that the source had. */
#include <stdio.h>
#include <string.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

struct link { struct link *next; int value; };
struct triple { long a, b, c; };

APART void walk(struct link *p) { while (p) { printf("%d\n", p->value); p = p->next; } }
APART void show(const int *v, int n) { for (int i = 0; i < n; i++) printf("%d\n", v[i]); }
APART void option(int c) {
    switch (c) {
    case 'a': puts("all"); break;
    case 'h': puts("help"); break;
    case 'q': puts("quiet"); break;
    case 300: puts("long"); break;
    default: printf("%d?\n", c);
    }
}
APART int differs(double x) { return x != 1.0 ? puts("other") : 0; }
APART double with_sign(double size, double sign) { return __builtin_copysign(size, sign); }

APART long distance(struct triple *from, struct triple *to) { return to - from; }
APART void sevenths(short *v) { for (int i = 0; i < 8; i++) v[i] /= 7; }
APART void thirds(int *v) { for (int i = 0; i < 4; i++) v[i] /= 3; }
APART unsigned __int128 fifth(unsigned __int128 x) { return x / 20; }
static APART unsigned char dozens(unsigned char x) { return x / 12; }
static APART short elevenths(short x) { return x / 11; }

APART void greet(char *out) { strcpy(out, "the tide turns at seven"); }
APART void blank(char *out) { memset(out, ' ', 40); }
APART int is_riff(const char *p) { return memcmp(p, "RIFF", 4) == 0; }
APART void on_stack(void) { char text[32] = "under the pier"; puts(text); }

int main(void) {
    struct link last = {0, 2}, first = {&last, 1};
    struct triple triples[9];
    short shorts[8] = {-32768, -15, -7, -6, 0, 6, 7, 32767};
    int ints[4] = {-2147483647 - 1, -2, 3, 2147483647};
    char text[48] = {0};
    walk(&first);
    walk(0);
    for (int c = -1; c < 310; c += c < 120 ? 1 : 90) option(c);
    printf("%d %d\n", differs(1.0), differs(__builtin_nan("")));
    printf("%g %ld\n", with_sign(2.5, -0.0), distance(triples + 8, triples + 1));
    sevenths(shorts);
    thirds(ints);
    show(ints, 4);
    show(ints, 0);
    for (int i = 0; i < 8; i++) printf("%d\n", shorts[i]);
    for (int k = -32768; k < 32768; k += 2521) printf("%d %d\n", dozens(k), elevenths(k));
    unsigned __int128 q = fifth(-(unsigned __int128)77);
    printf("%lx %lx\n", (long)(q >> 64), (long)q);
    greet(text);
    puts(text);
    blank(text);
    printf("[%s] %d %d\n", text, is_riff("RIFFLE"), is_riff(text));
    on_stack();
    return 0;
}
