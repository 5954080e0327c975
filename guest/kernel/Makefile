# Builds hicain_net.ko and hicain_ib.ko for the kernel whose headers are in KDIR.
KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: modules modules_install clean
modules modules_install clean:
	@test -e "$(KDIR)/Makefile" || \
		{ echo "No kernel headers in $(KDIR): install them, or say where they are with KDIR=..." >&2; exit 1; }
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" $@
