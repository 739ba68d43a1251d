# The dashboard's files, the API's description and the system's Chart.js are compiled into the
# server, by way of a list that server/http/web_files.c includes.

CHART_JS ?= /usr/share/javascript/chart.js/chart.min.js
WEB_FILES := $(sort $(wildcard web/openapi.json) $(shell find web -name node_modules -prune -o \
	-type f ! -name '.*' ! -name '*.config.js' \
	\( -name '*.html' -o -name '*.css' -o -name '*.js' -o -name '*.svg' \) -print))

# Changes when a file does, or comes or goes. It goes by content, since a package's files keep
# their old dates when they are installed.
$(GENERATED)/web_list.h: FORCE
	@[ -f "$(CHART_JS)" ] || { echo "There is no $(CHART_JS). Install Chart.js (libjs-chart.js)," \
		"or give its place in CHART_JS." >&2; exit 1; }
	@mkdir -p $(@D)
	@number=0; for path in "$(CHART_JS)" $(WEB_FILES); do \
		name=$${path#web/}; [ $$number != 0 ] || name=chart.js; number=$$((number + 1)); \
		echo "WEB_FILE(web_file_$$number, \"$$name\", \"$$path\", \"$$(sha256sum <"$$path" | cut -c-32)\")"; \
	done >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

# `make lint` makes the generated headers by way of `protocols`.
protocols $(BUILD)/obj/server/http/web_files.o: $(GENERATED)/web_list.h
