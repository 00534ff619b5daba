/* A program with each kind of data that an executable has. */
#include <error.h>
#include <getopt.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

extern char **environ;
/* The C library reads this one. */
static void name_program(void) { fputs("whole: ", stdout); }
void (*error_print_progname)(void);
const char *argp_program_version = "whole 1";

static const struct option options[] = {
    {"alpha", no_argument, 0, 'a'}, {"beta", required_argument, 0, 'b'}, {"gamma", no_argument, 0, 'g'}, {0},
};

static int twice(int x) { return 2 * x; }
static int square(int x) { return x * x; }
static struct command { const char *name; int (*run)(int); int weight; } commands[] = {
    {"twice", twice, 3}, {"square", square, 5}, {"abs", abs, 7},
};
/* Without relocations, only an aligned word is taken for a pointer. */
#ifdef __PIE__
#pragma pack(1)
#endif
static struct { char tag; const char *text; } packed[] = {{1, "first text"}, {2, "second text"}};
#pragma pack()
static struct node { struct node *next; long value; } ring[3] = {{ring + 1, 10}, {ring + 2, 20}, {ring, 30}};
static const char *chosen = "the default";
static char sparse[40000] = {1, [39999] = 2};
static char zeros[1 << 28];
static __thread int counter = 40;
static __thread long history[4];
static int started;
static long last[4] = {1, 2, 3, 4};

__attribute__((constructor(200))) static void second(void) { started = 10 * started + 2; }
__attribute__((constructor(150))) static void first(void) { started = 10 * started + 1; }
__attribute__((destructor)) static void finish(void) { puts("destructor"); }
static void at_end(void) { puts("at exit"); }

static int fast(int x) { return x + 100; }
static void *choose(void) { return fast; }
static int indirect(int) __attribute__((ifunc("choose")));

APART static long sum(const long *from, const long *to) { long all = 0; while (from != to) all += *from++; return all; }
APART static void show(int letter) { putchar(letter); }
APART static void spell(void) { const char *text = "spelled out"; for (const char *p = text; p != text + 11; p++) show(*p); }
APART static void loopback(struct in6_addr *address) { *address = in6addr_loopback; }
APART static long *remember(int at) { history[at] = counter++; return history; }
APART static void walk(void) { for (long *p = last; p != last + 4; p++) show('0' + *p); }

APART static int interpret(const unsigned char *code) {
    static void *const labels[] = {&&add, &&negate, &&shift, &&clear, &&stop};
    int value = 1;
    goto *labels[*code++];
add: value += 7; goto *labels[*code++];
negate: value = -value; goto *labels[*code++];
shift: value *= 4; goto *labels[*code++];
clear: value = 0; goto *labels[*code++];
stop: return value;
}

int main(int argc, char **argv) {
    error_print_progname = name_program;
    for (int option; (option = getopt_long(argc, argv, "ab:g", options, 0)) != -1;) {
        if (option == 'g')
            chosen = "another";
        printf("%c %s\n", option, option == 'b' ? optarg : "-");
    }
    atexit(at_end);
    for (int at = 0; at < argc && at < 3; at++)
        printf("%s %d\n", commands[at].name, commands[at].run(-commands[at].weight++));
    struct in6_addr address;
    loopback(&address);
    zeros[argc << 20] = sparse[argc == 4 ? 39999 : argc]++;
    printf("%d %d %d %s\n", started, address.s6_addr[15], zeros[4 << 20], packed[argc & 1].text);
    printf("%ld %ld %d\n", ring[argc % 3].next->next->value++, remember(argc & 3)[0] + counter, indirect(argc));
    printf("%ld %d %d\n", sum(last, last + 4), interpret((const unsigned char *)"\0\2\1\0\4"), *environ != 0);
    printf("%s %d\n", chosen, commands[2].run == abs);
    last[argc & 3]++;
    spell();
    walk();
    fflush(stdout);
    return optind;
}
