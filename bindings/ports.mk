# Builds the ports as static libraries, into $(OUT). `cargo xtask install` runs this.
#
#     make -f bindings/ports.mk OUT=DIR PVMEM=path/to/libpvmem.a leveldb snappy pmemobj

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
OPTIMIZE ?= -O2
FLAGS = $(OPTIMIZE) -Wall -Wextra -Werror -fPIC -pthread -MMD -MP $(CPPFLAGS) \
	$(foreach part,c leveldb snappy pmemobj,-I$(HERE)$(part)/include)

.PHONY: leveldb snappy pmemobj
.SECONDARY:
leveldb: $(OUT)/libpvmem-leveldb.a
snappy: $(OUT)/libpvmem-snappy.a $(OUT)/pvmem-snappy
pmemobj: $(OUT)/libpvmem-pmemobj.a

$(OUT)/libpvmem-leveldb.a: $(OUT)/leveldb/src/env.o
$(OUT)/libpvmem-snappy.a: $(OUT)/snappy/src/codec.o $(OUT)/snappy/src/frames.o
$(OUT)/libpvmem-pmemobj.a: $(OUT)/pmemobj/src/pool.o

$(OUT)/pvmem-snappy: $(OUT)/snappy/src/tool.o $(OUT)/libpvmem-snappy.a $(PVMEM)
	$(CC) $(LDFLAGS) -Wl,--gc-sections -Wl,--strip-debug $^ -lsnappy -pthread -ldl -lm -o $@

$(OUT)/%.a:
	$(AR) crsD $@ $^

$(OUT)/%.o: $(HERE)%.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(FLAGS) $(CFLAGS) -c $< -o $@

# Without RTTI it links to a LevelDB that has that, as Debian's does, and to one that does not.
$(OUT)/%.o: $(HERE)%.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -fno-rtti $(FLAGS) $(CXXFLAGS) -c $< -o $@

-include $(wildcard $(OUT)/*/*/*.d)
