/* Constants of enumerations and of the library, characters, and the library's macros. */
#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

enum color { RED, GREEN = 5, BLUE, CYAN, BLACK, WHITE, NONE = -1 };
enum style { BOLD = 1, ITALIC = 2, WIDE = 4, DIM = 8 };
/* The members have the names of a constant and of a macro. */
#pragma push_macro("errno")
#undef errno
struct pen { enum color color; enum style style; int GREEN, errno; };
KEEP int namesakes(struct pen *pen) { return pen->GREEN + pen->errno; }
#pragma pop_macro("errno")

KEEP void paint(struct pen *pen, enum color color, enum style style) { pen->color = color, puts(""), pen->style = style; }
KEEP void highlight(struct pen *pen) { paint(pen, CYAN, BOLD | WIDE); }
KEEP void clear(struct pen *pen) { pen->color = NONE; }
KEEP void plain(struct pen *pen) { if (pen->style & WIDE) pen->style &= ~BOLD; }
KEEP void pick(enum color *color) { *color = WHITE; }
KEEP int picks_black(void) { enum color color; pick(&color); return color == BLACK; }
KEEP void is_green(struct pen *pen) { if (pen->color == GREEN) puts("green"); }
KEEP enum color next(enum color color) {
    switch (color) {
    case RED: puts("red"); return BLUE;
    case GREEN: printf("%d", 1); return WHITE;
    case BLUE: putchar('b'); return RED;
    case CYAN: fflush(stdout); return BLACK;
    case BLACK: printf("%s %d", "k", 2); return GREEN;
    default: return NONE;
    }
}

KEEP int create(const char *path) { return open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644); }
KEEP long size(int fd) { return lseek(fd, 0, SEEK_END); }
KEEP int is_missing(const char *path) { return access(path, R_OK | W_OK) < 0 && errno == ENOENT; }
KEEP int refuse(void) { errno = EINVAL; return -1; }
KEEP int unblock(int fd) { return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }
KEEP void *page(void) { return mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
KEEP void ignore(void) { signal(SIGPIPE, SIG_IGN); }
KEEP long skip_ahead(int fd) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(8L), "D"(fd), "S"(0L), "d"(SEEK_CUR) : "rcx", "r11", "memory");
    return result;
}
KEEP int is_folder(struct stat *status) { return S_ISDIR(status->st_mode); }

KEEP void classify(const char *text) { if (isdigit(*text)) puts("digit"); }
KEEP const char *skip(const char *text) { while (isspace(*text)) text++; return text; }
KEEP int lines(FILE *in) {
    int count = 0;
    for (int c; (c = getc(in)) != EOF;) count += c == '\n';
    return count;
}
KEEP void cut(char *path) { char *dot = strrchr(path, '.'); if (dot) *dot = '/'; }
KEEP void option(int letter) {
    switch (letter) {
    case 'a': puts("all"); break;
    case 'b': printf("%d", 1); break;
    case 'c': putchar('c'); break;
    case 'd': fflush(stdout); break;
    case 'f': printf("%s %d", "f", 2); break;
    }
}

int main(void) {
    static struct pen pen;
    static struct stat status;
    static char path[] = "a.b\nc\n";
    highlight(&pen), plain(&pen), is_green(&pen);
    printf("%d %d %d\n", pen.color, pen.style, namesakes(&pen));
    clear(&pen), ignore(), cut(path), stat("/", &status);
    for (int color = -1; color < 11; color++) printf(" %d\n", next(color));
    int fd = create("/dev/null");
    printf("%ld %d %d", size(fd), unblock(fd), is_missing("/dev/no such file"));
    printf(" %x %d %d\n", fcntl(fd, F_GETFL), page() != MAP_FAILED, is_folder(&status));
    refuse(), printf("%d %s %d\n", errno, skip(" \t x"), pen.color);
    printf("%d\n", lines(fmemopen(path, strlen(path), "r")));
    for (int c = -128; c < 128; c++) classify(&(char){c}), option(c);
    return 0;
}
