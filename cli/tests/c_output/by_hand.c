/* Calls the functions of by_hand.s. */
#include <stdio.h>

#define FUNCTIONS(X) \
    X(saved_in_aligned_frame) X(popped_stack_pointer) X(displaced_frame) X(table_inside) X(table_outside) \
    X(table_of_another) X(return_to_label) X(return_to_function) X(own_address) X(variable_from_own_address) \
    X(text_after_call) X(subroutine) X(table_past_another) X(jump_table_inside) X(table_beside_jump)
#define DECLARE(name) int name(long, long);
#define PRINT(name) printf(#name " %d\n", name(a, 300 - a));

FUNCTIONS(DECLARE)

long twice(long x) { return 2 * x; }

long weigh(long *pair) { return pair[1] += 3 * pair[0]; }

int main(void) {
    for (long a = 0; a < 300; a += 37) {
        FUNCTIONS(PRINT)
    }
}
