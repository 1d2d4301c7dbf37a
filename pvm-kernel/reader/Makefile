# SPDX-License-Identifier: GPL-2.0
# Builds pvmem-read-pool into OUT. It needs a C compiler, and no kernel.
OUT ?= ../../target/debug
CFLAGS ?= -O2
FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -fno-strict-aliasing \
	-I../user -I../core -I../include
SOURCES := $(filter-out ../core/swap%,$(wildcard *.[ch] ../user/* ../core/* ../include/uapi/*))

# Renaming leaves a copy that is running undisturbed.
$(OUT)/pvmem-read-pool: $(SOURCES) Makefile
	mkdir -p $(OUT)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(FLAGS) $(filter %.c,$^) $(LDFLAGS) -o $@.$$$$ && mv $@.$$$$ $@
