/* Runs a function for each record on standard input, and writes the record back. A trap sets `function` to all ones. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

typedef unsigned long long word;
extern word (*const functions[])(unsigned char *, word, word);

static struct { word function, a, b, result; _Alignas(16) unsigned char buffer[BUFFER_BYTES]; } record;
static sigjmp_buf recovery;

static void recover(int number) { siglongjmp(recovery, number); }

int main(void) {
    struct sigaction action = {.sa_handler = recover};
    sigaction(SIGILL, &action, 0);
    sigaction(SIGFPE, &action, 0);
    while (fread(&record, sizeof record, 1, stdin)) {
        if (sigsetjmp(recovery, 1))
            record.function = -1;
        else
            record.result = functions[record.function](record.buffer, record.a, record.b);
        fwrite(&record, sizeof record, 1, stdout);
    }
}
