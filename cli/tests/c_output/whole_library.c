/* A library with each kind of export, and under USER a program that uses it. */
#include <stdio.h>
#include <stdlib.h>

#ifdef USER
#include <dlfcn.h>
extern int total, table[4], *middle;
extern __thread int per_thread;
int add(int), plus(int), step(void), scale(int), old_scale(int), chosen(void), hooked(void);
__asm__(".symver old_scale, scale@V1");
int hook(void) { return 9; }
__thread int from_user = 5;

int main(void) {
    total = 100;
    per_thread += 2;
    table[2] = 33;
    printf("%d ", add(1));
    printf("%d ", plus(2));
    printf("%d %d ", total, *middle);
    printf("%d ", step());
    printf("%d %d %d %d %d\n", step(), scale(3), old_scale(3), chosen(), hooked());
    void *second = dlopen("./second.so", RTLD_NOW | RTLD_DEEPBIND);
    ((void (*)(void))dlsym(second, "leave_note"))();
    dlclose(second);
    puts("closed");
}
#else
int total = 1, table[4] = {1, 2, 3, 4}, *middle = &table[2];
__thread int per_thread = 7;
extern __thread int from_user;
static __thread int own[2] = {20, 30};
static int base;

__attribute__((constructor)) static void start(void) { base = 1000; }
int add(int x) { return (total += x) + base; }
int plus(int) __attribute__((alias("add")));
int step(void) { return per_thread++ + own[0]++ + own[per_thread & 1] + from_user; }

int scale_1(int x) { return 2 * x; }
int scale_2(int x) { return 3 * x; }
__asm__(".symver scale_1, scale@V1, remove");
__asm__(".symver scale_2, scale@@V2, remove");

int same_1(void) { return 8; }
int same_2(void) __attribute__((alias("same_1")));
__asm__(".symver same_1, same@V1, remove");
__asm__(".symver same_2, same@@V2, remove");
int same(void);
int calls_same(void) { return same() + 1; }

static int answer(void) { return 42; }
static void *choose(void) { return answer; }
int chosen(void) __attribute__((ifunc("choose")));

__attribute__((weak)) int hook(void) { return 1; }
int hooked(void) { return hook() + 1; }

static void note(void) { puts("unloaded"); }
void leave_note(void) { atexit(note); }
#endif
