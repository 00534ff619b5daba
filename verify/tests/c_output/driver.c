/* Runs printed functions on the records of standard input, and writes each record back with what it became. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

typedef uint64_t function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

static struct {
    uint64_t function, args[6], result, log;
    uint8_t memory[256];
} record;
static uint8_t *memory;

static void see(uint64_t value) {
    record.log = (record.log ^ value ^ record.log >> 29) * 0x9e3779b97f4a7c15;
}

static uint64_t answer(void) {
    see(memory[record.log >> 56]);
    memory[record.log >> 56] = record.log;
    return record.log;
}

#include "functions.h"

int main(void) {
    memory = mmap((void *)MEMORY, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != (void *)MEMORY) return 2;
    while (fread(&record, sizeof record, 1, stdin)) {
        uint64_t *a = record.args;
        memcpy(memory, record.memory, sizeof record.memory);
        record.result = functions[record.function](a[0], a[1], a[2], a[3], a[4], a[5]);
        memcpy(record.memory, memory, sizeof record.memory);
        fwrite(&record, sizeof record, 1, stdout);
        fflush(stdout);
    }
    return 0;
}
