# Builds the examples. They need libibverbs-dev.
CFLAGS ?= -O2 -g -Wall -Wextra
LDLIBS := -libverbs
PROGRAMS := ib_send_recv roce_send_recv

.PHONY: all clean
all: $(PROGRAMS)

$(PROGRAMS): %: %.c conversation.c conversation.h
	$(LINK.c) $(filter %.c,$^) $(LDLIBS) -o $@

clean:
	rm -f $(PROGRAMS)
