/* Bit fields of every sign and span. `main` prints each byte after each change. */
#include <stdio.h>
#include <string.h>

#define KEEP __attribute__((noinline))

struct tile {
    unsigned kind : 3, level : 5, dirty : 1;
    int delta : 7;
    unsigned wide : 12;
    int weight;
    unsigned long long big : 40;
    _Bool on : 1;
    signed char small : 4;
};
struct packet { unsigned first : 1, length : 10, window : 10, last : 3; int sign : 1; };
struct bytes { unsigned flag : 8, count : 16; };
struct board { int count; struct tile tiles[4]; struct packet packet; };

KEEP int height(struct tile *t) { return t->level + t->weight; }
KEEP int kind(struct tile *t) { return t->kind; }
KEEP int delta(struct tile *t) { return t->delta; }
KEEP long small(struct tile *t) { return t->small; }
KEEP int wide(struct tile *t) { return t->wide; }
KEEP long big(struct tile *t) { return t->big; }
KEEP int scaled(struct tile *t, int i) { return t[i].level * 4 + t[i].kind; }
KEEP int nested(struct board *b, int i) { return b->tiles[i & 3].delta - b->packet.window; }
KEEP void is_dirty(struct tile *t) { if (t->dirty) puts("dirty"); }
KEEP void is_third(struct tile *t) { if (t->level == 3) puts("third"); }
KEEP void is_high(struct tile *t) { if (t->level > 4) puts("high"); }
KEEP void is_behind(struct tile *t) { if (t->delta < 0) puts("behind"); }
KEEP void is_far(struct tile *t) { if (t->delta == -2 || t->small < -3) puts("far"); }
KEEP void is_odd(struct tile *t) { if (t->wide & 0x104) puts("odd"); }
KEEP void is_signed(struct packet *p) { if (p->sign && !p->first) puts("signed"); }
KEEP void set_level(struct tile *t, int v) { t->level = v; }
KEEP void set_kind(struct tile *t, int v) { t->kind = v; }
KEEP void set_delta(struct tile *t, int v) { t->delta = v; }
KEEP void set_big(struct tile *t, long v) { t->big = v; }
KEEP void set_window(struct packet *p, int v) { p->window = v; }
KEEP void set_flag(struct bytes *b, int v) { b->flag = v; }
KEEP void mark(struct tile *t) { t->dirty = 1; }
KEEP void reset(struct tile *t) { t->delta = -5; }
KEEP void climb(struct tile *t) { t->level++; }
KEEP void shorten(struct packet *p) { p->length -= 3; }
KEEP void flag(struct tile *t) { t->wide |= 0x204; }
KEEP void copy(struct tile *t, struct packet *p) { p->last = t->level; }

static struct board board;

KEEP void show(void) {
    for (unsigned char *byte = (void *)&board; byte < (unsigned char *)(&board + 1); byte++) printf("%02x", *byte);
    puts("");
}

int main(void) {
    struct tile *t = board.tiles;
    struct packet *p = &board.packet;
    unsigned state = 1;
    for (int round = 0; round < 200; round++) {
        for (unsigned char *byte = (void *)&board; byte < (unsigned char *)(&board + 1); byte++)
            *byte = (state = state * 1103515245 + 12345) >> 16;
        t->weight = round;
        printf("%d %d %d %ld %d %ld\n", height(t), kind(t), delta(t), small(t), wide(t), big(t));
        printf("%d %d\n", scaled(t, round & 3), nested(&board, round));
        is_dirty(t), is_third(t), is_high(t), is_behind(t), is_far(t), is_odd(t), is_signed(p);
        set_level(t, state), set_delta(t, state >> 3), set_big(t, -(long)state), set_window(p, state), show();
        set_kind(t, state), mark(t), reset(t), climb(t), shorten(p), flag(t), copy(t, p), show();
    }
    return 0;
}
