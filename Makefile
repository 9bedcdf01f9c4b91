# make install PREFIX=DIR [DESTDIR=DIR] [PROFILE=dev]   builds Weft and installs it
# make install-lib PREFIX=DIR                           the same, without the `weft` command
# make wheel                                            builds a Python wheel for glibc 2.17 and later

PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo

# Through the environment, so that no character of a path means anything to the shell.
export PREFIX DESTDIR PROFILE CARGO

.PHONY: all install install-lib wheel

all:
	$(CARGO) build --profile $(PROFILE) --workspace

install:
	capi/dist/install

install-lib:
	capi/dist/install --library-only

wheel:
	capi/dist/portable-wheel target/wheels
