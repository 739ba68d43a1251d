# make install, uninstall and deb: see docs/installing.md.

PREFIX ?= /usr/local
PARTS ?= lull lull-agent lull-server
# They travel in the environment, where a space or a quote needs no care.
export PREFIX DESTDIR SYSCONFDIR UNITDIR DEB_MAINTAINER DEB_VERSION

.PHONY: installable install uninstall deb

installable: all
	@$(if $(filter lull,$(PARTS)),$(MAKE) --no-print-directory -s -j$(JOBS) apps)

# sudo drops the PATH and variables that chose the toolkit, so a build under it could replace one
# for GPUs with one for the CPU alone. It would also leave root's files in the user's tree.
install: $(if $(SUDO_USER),,installable)
	@packaging/place install $(BUILD) $(PARTS)

uninstall:
	@packaging/place uninstall $(BUILD) $(PARTS)

deb: installable
	@packaging/setup deb
	@packaging/deb $(BUILD)
