# SPDX-License-Identifier: GPL-2.0
# Builds the tests into OUT.
#
#   guest  the tests of the loaded module
#   sim    the core in user space, under the power-cut simulator and the sanitizers
#   fuzz   its fuzz target, with libFuzzer; needs clang
OUT ?= ../../target/pvm-kernel
CLANG ?= clang
CFLAGS := -std=gnu11 -D_GNU_SOURCE -g -O1 -Wall -Wextra -Werror
SIM_FLAGS := -I../user -I../core -I../include -fno-strict-aliasing \
	-fsanitize=address,undefined -fno-sanitize-recover=all
SIM := $(wildcard sim/* ../user/* ../core/* ../include/uapi/*)

all: guest sim
guest sim fuzz: %: $(OUT)/%

$(OUT)/guest: $(wildcard guest/* ../include/uapi/*) | $(OUT)
	$(CC) $(CFLAGS) -pthread -I../include/uapi $(filter %.c,$^) -o $@

$(OUT)/sim: $(SIM) | $(OUT)
	$(CC) $(CFLAGS) $(SIM_FLAGS) $(filter %.c,$^) -o $@

$(OUT)/fuzz: $(filter-out sim/main.c,$(SIM)) | $(OUT)
	$(CLANG) $(CFLAGS) $(SIM_FLAGS) -fsanitize=fuzzer $(filter %.c,$^) -o $@

$(OUT):
	mkdir -p $@

.PHONY: all guest sim fuzz
