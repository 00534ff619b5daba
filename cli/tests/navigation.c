/* A small program to find one's way in. */
#include <stdio.h>
#include <wchar.h>

int failures;
static const char *const directions[] = {"north", "south", "</script><img id=x>\033[0m"};

__attribute__((noipa)) static void complain(const char *what) {
    failures++;
    printf("not in the format: %s\n", what);
}

static void (*volatile handler)(const char *) = complain;

__attribute__((noipa)) static int peek(const int *at, const wchar_t *text) { return *at + text[0]; }

int main(int argc, char **argv) {
    if (argc > 1)
        complain(argv[1]);
    if (failures > 1)
        handler("again");
    printf("%s %d\n", directions[argc % 3], peek(&failures, L"wide text"));
}
