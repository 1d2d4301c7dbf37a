# SPDX-License-Identifier: GPL-2.0
# `make` builds pvmem.ko for the running kernel, or for the headers in KDIR.
# `make install` lays out the sources for DKMS, the udev rule and its group, under DESTDIR.
KDIR ?= /lib/modules/$(shell uname -r)/build
VERSION := $(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf)
SOURCES := $(DESTDIR)/usr/src/pvmem-$(VERSION)

modules clean:
	$(MAKE) -C $(KDIR) M=$(CURDIR) $@

install:
	install -Dm644 -t $(SOURCES) Kbuild dkms.conf
	install -Dm644 -t $(SOURCES)/core core/*.[ch]
	install -Dm644 -t $(SOURCES)/driver driver/*.[ch]
	install -Dm644 -t $(SOURCES)/units units/*.c
	install -Dm644 -t $(SOURCES)/probe probe/probe.c probe/answers.awk
	install -Dm644 -t $(SOURCES)/include/uapi include/uapi/*.h
	install -Dm644 -t $(DESTDIR)/usr/include/linux include/uapi/*.h
	install -Dm755 -t $(DESTDIR)/usr/lib/udev packaging/pvmem-attach
	install -Dm644 -t $(DESTDIR)/usr/lib/udev/rules.d packaging/70-pvmem.rules
	install -Dm644 packaging/pvmem.sysusers $(DESTDIR)/usr/lib/sysusers.d/pvmem.conf

.PHONY: modules clean install
