# Builds hicain-operations. Unlike the agent it needs the guest's own libibverbs and librdmacm.
CFLAGS ?= -O2 -Wall -Wextra
LDLIBS := -libverbs -lrdmacm

.PHONY: install
hicain-operations:

install: hicain-operations
	install -D $< $(DESTDIR)/usr/local/bin/$<
