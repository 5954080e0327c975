# Builds the examples. They need libibverbs-dev.
CFLAGS ?= -O2 -g -Wall -Wextra
LDLIBS := -libverbs
PROGRAMS := roce_send_recv

.PHONY: all clean
all: $(PROGRAMS)

clean:
	rm -f $(PROGRAMS)
