# Rebuilds the committed sample binaries. Needs clang, gcc, lld and gcc-mingw-w64-x86-64.

LEVELS := 0 1 2 3 s
STEM := samples-x86_64

all: $(LEVELS:%=$(STEM)-O%.o) $(LEVELS:%=$(STEM)-gcc-O%.o) \
     $(STEM)-coff-O0.obj $(STEM)-coff-O2.obj $(STEM)-pe-O2.dll $(STEM)-macho-O0.o $(STEM)-macho-O2.o

$(STEM)-O%.o: samples.c
	clang --target=x86_64-linux-gnu -O$* -c $< -o $@

$(STEM)-gcc-O%.o: samples.c
	gcc -O$* -c $< -o $@

$(STEM)-coff-O%.obj: samples.c
	clang --target=x86_64-pc-windows-msvc -mno-incremental-linker-compatible -O$* -c $< -o $@

$(STEM)-macho-O%.o: samples.c
	clang --target=x86_64-apple-macos11 -O$* -c $< -o $@

# Stripped and without a runtime, so that only the exports and `.pdata` name the functions.
$(STEM)-pe-O%.dll: samples.c
	x86_64-w64-mingw32-gcc -O$* -shared -nostdlib -s $< -o $@ \
		-Wl,--export-all-symbols,--no-insert-timestamp,--entry=0,--image-base=0x180000000

.PHONY: all
