# Builds the libibverbs provider for the system's rdma-core: make && sudo make install
#
# Providers need rdma-core's private headers, which no package ships. RDMA_CORE_SRC names a source tree
# of the installed version; without it, apt fetches that version's source into build/.
RDMA_CORE_SRC ?= build/rdma-core
LIBDIR ?= $(abspath $(dir $(shell $(CC) -print-file-name=libibverbs.so.1)))
SYSCONFDIR ?= /etc
CFLAGS ?= -O2 -g

OBJECTS := $(patsubst %.c,build/%.o,$(wildcard *.c))
HEADERS := $(wildcard *.h ../../abi/hicain/*.h)
PRIVATE_ABI = $(shell sed -n 's/^set(IBVERBS_PABI_VERSION "\(.*\)")/\1/p' $(RDMA_CORE_SRC)/CMakeLists.txt)
INCLUDES := -I../../abi -isystem build/include -isystem $(RDMA_CORE_SRC)/kernel-headers -isystem $(RDMA_CORE_SRC)

# Guests are often emulated, where every call is dear: copies of an SGE or two must stay loops.
OPTIONS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter -fPIC -fvisibility=hidden -fno-plt \
	-fno-strict-aliasing -fno-tree-loop-distribute-patterns

.PHONY: all install clean
.DELETE_ON_ERROR:
all: build/libhicain.so

build/libhicain.so: $(OBJECTS)
	$(CC) -shared -Wl,-z,defs $(LDFLAGS) -o $@ $^ -l:libibverbs.so.1

build/%.o: %.c $(HEADERS) build/include/config.h
	$(CC) $(OPTIONS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# What rdma-core's own build would generate, as far as its headers need it.
build/include/config.h: $(RDMA_CORE_SRC)/CMakeLists.txt
	mkdir -p build/include/kernel-abi
	ln -sfn $(abspath $(RDMA_CORE_SRC))/libibverbs build/include/infiniband
	python3 $(RDMA_CORE_SRC)/buildlib/make_abi_structs.py \
		$(RDMA_CORE_SRC)/kernel-headers/rdma/ib_user_verbs.h build/include/kernel-abi/ib_user_verbs.h
	printf '#define %s\n' 'IBVERBS_PABI_VERSION $(PRIVATE_ABI)' 'VERBS_IOCTL_ONLY 0' 'VERBS_WRITE_ONLY 0' \
		'HAVE_TYPEOF 1' 'HAVE_STATEMENT_EXPR 1' 'HAVE_BUILTIN_TYPES_COMPATIBLE_P 1' 'HAVE_ISBLANK 1' >$@

build/rdma-core/CMakeLists.txt:
	rm -rf build/download && mkdir -p build/download
	cd build/download && apt-get source "rdma-core=$$(dpkg-query -W -f '$${source:Version}' libibverbs1)" || \
		{ echo "Cannot fetch the source of the installed rdma-core. Install libibverbs1 and dpkg-dev and" \
			"enable deb-src in apt's sources, or give a source tree with RDMA_CORE_SRC=..." >&2; exit 1; }
	mv build/download/rdma-core-*/ build/rdma-core
	rm -rf build/download

# The name is read from the build, so that installing needs no RDMA_CORE_SRC.
install:
	@test -e build/libhicain.so || { echo "Nothing to install: run make first." >&2; exit 1; }
	install -D -m 644 build/libhicain.so "$(DESTDIR)$(LIBDIR)/libibverbs/libhicain-rdmav$$( \
		sed -n 's/^#define IBVERBS_PABI_VERSION //p' build/include/config.h).so"
	install -D -m 644 hicain.driver "$(DESTDIR)$(SYSCONFDIR)/libibverbs.d/hicain.driver"

clean:
	rm -rf build
