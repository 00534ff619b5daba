/* Structs that are passed and returned in one register. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline))

struct offset { float east, north; };
struct pair { int first, second; };
struct mixed { float scale; short count; signed char step; };
struct color { unsigned char red, green, blue, alpha; };
struct handle { const char *name; };
struct line { long id; struct pair ends[2]; };

KEEP float area(struct offset size) { return size.east * size.north; }
KEEP int difference(struct pair pair) { return pair.first - pair.second; }
KEEP float total(struct mixed mixed) { return mixed.scale * (mixed.count + mixed.step); }
KEEP double weigh(struct mixed mixed) { return mixed.scale + mixed.count * 3.0 + mixed.step * 5.0; }
KEEP int green(struct color color) { return color.green; }
KEEP int initial(struct handle handle) { return *handle.name; }
KEEP struct pair make(int low, int high) { return (struct pair){low, high}; }
KEEP struct pair origin(void) { return (struct pair){3, -4}; }
KEEP struct offset turn(struct offset size) { return (struct offset){size.north, -size.east}; }
KEEP struct pair either(int which, struct pair a, struct pair b) { return which ? a : b; }
KEEP int length(struct line *line) { return difference(line->ends[1]) + 1; }
KEEP void keep(struct line *line, struct pair pair) { line->ends[1] = pair; }
KEEP int digits(int number) { div_t parts = div(number, 10); return parts.quot ^ parts.rem; }
KEEP unsigned long hash(struct pair pair) {
    unsigned long bits;
    memcpy(&bits, &pair, sizeof bits);
    return bits * 31;
}

int main(int count, char **words) {
    static struct line line;
    static struct offset plot = {2.5f, 6.0f};
    static struct mixed mixed = {1.5f, -300, -7};
    plot.east += count, mixed.count += count;
    keep(&line, make(count, -9));
    printf("%g %g %g\n", area(plot), turn(plot).north, total(mixed));
    printf("%d %d %d\n", length(&line), origin().second, green((struct color){1, 200 + count, 3, 4}));
    printf("%d %d\n", initial((struct handle){*words}) != 0, digits(123 + count));
    printf("%lx\n", hash(either(count, origin(), line.ends[1])));
    return 0;
}
