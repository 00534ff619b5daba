# Each target works alone on a machine that has only Rust: it installs the system packages it lacks.

BUILD_PACKAGES := build-essential pkg-config cmake libclang-dev libz3-dev
# The tests compile the printed C with both compilers.
TEST_PACKAGES := $(BUILD_PACKAGES) clang
BENCH_PACKAGES := $(BUILD_PACKAGES) binutils libsqlite3-0 zlib1g-dev
FIGURES_PACKAGES := $(TEST_PACKAGES) csmith libcsmith-dev bzip2 file git jq mawk sqlite3 xz-utils

SAMPLE := samples/samples-x86_64-O1.o

run:
	@scripts/need-packages $(BUILD_PACKAGES)
	cargo run --release --locked -- decompile $(SAMPLE) --check

test:
	@scripts/need-packages $(TEST_PACKAGES)
	cargo test --locked

bench:
	@scripts/need-packages $(BENCH_PACKAGES)
	cargo bench --locked --package minidec-cli --bench speed

# For example: make figures ARGS=--quick
figures:
	@scripts/need-packages $(FIGURES_PACKAGES)
	cargo bench --locked --package minidec-cli --bench figures -- $(ARGS)

.PHONY: run test bench figures
