//! A sum that wraps in the machine code is no overflow of a pointer in the C.

use super::support::{Folder, assert_prints};

#[test]
fn two_sums_of_one_base_may_wrap() {
    let source = "long before(char *, long, long, int);
        #ifdef OTHER
        int main(void) { printf(\"%ld\", before(0, -2, 1, 0)); }
        #else
        long before(char *p, long a, long b, int k) { if (k) return *p; unsigned long u = (unsigned long)p; return u + a < u + b; }
        #endif";
    ["gcc -O0", "clang -O0", "gcc -O2"].iter().for_each(|build| _ = assert_prints(build, source, "0"));
}

#[test]
fn sums_that_share_a_base_or_an_offset_may_wrap() {
    let source = "typedef unsigned long U; U offset(U, U, int), base(U, U, int);
        #ifdef OTHER
        int main(void) { printf(\"%lu%lu\", offset(-8, 1, 0), base(-4, 1, 0)); }
        #else
        U offset(U a, U b, int k) { if (k) return *(char *)a + *(char *)b; return a + 8 < b + 8; }
        U base(U a, U b, int k) { if (k) return *(char *)a + ((char *)a)[1]; return a + b > a + 4; }
        #endif";
    ["gcc -O0", "clang -O0", "gcc -O2"].iter().for_each(|build| _ = assert_prints(build, source, "11"));
}

#[test]
fn a_step_from_a_pointer_may_give_null() {
    let source = "typedef unsigned long U;
        #ifdef OTHER
        U passed(U, int), stored(U, U *, int);
        int main(void) { U cell; return !(passed(-1, 0) == 6 && stored(-1, &cell, 0) == 3); }
        #else
        static U test(U a, int k) { if (k) return *(char *)a + ((char *)a)[1]; return a ? 5 : 6; }
        U passed(U a, int k) { if (k) return *(char *)a + ((char *)a)[1]; return test(a + 1, k); }
        U stored(U a, U *p, int k) { if (k) return *(char *)a + ((char *)a)[1]; *p = a + 1; return *p ? 2 : 3; }
        #endif";
    Folder::with(source).run(
        "gcc -c case.c; gcc -DOTHER -c case.c -o other.o; minidec decompile case.o > out.c
        gcc -O2 out.c other.o -o program; ./program; clang -O2 -fwrapv out.c other.o -o program; ./program",
    );
}

#[test]
fn a_number_that_shares_its_place_with_a_pointer_may_wrap() {
    let source = "int next(void); void set(int);
        #ifdef OTHER
        int main(void) { set(-1); printf(\"%d\", next()); }
        #else
        union { unsigned long number; char *text; } cell;
        int show(void) { return cell.text[0] + cell.text[1]; }
        void set(int n) { cell.number = n; }
        __attribute__((noinline)) static void step(void) { cell.number++; }
        int next(void) { step(); return cell.number ? 1 : 2; }
        #endif";
    ["gcc -O0", "gcc -O1", "clang -O2"].iter().for_each(|build| _ = assert_prints(build, source, "2"));
}
