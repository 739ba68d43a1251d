# ESLint and TypeScript check the dashboard's modules. Nothing that npm installs is served:
# chart.js is here for its types alone.

WEB_TOOLS := build/web-tools
WEB_PACKAGES := eslint@9.39.1 @eslint/js@9.39.1 typescript@5.9.3 chart.js@3.9.1

$(WEB_TOOLS)/installed: web/lint.mk | setup-lint
	@mkdir -p $(@D)
	npm install --prefix $(@D) --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
		--loglevel=error $(WEB_PACKAGES)
	@touch $@

.PHONY: lint-web
lint-web: $(WEB_TOOLS)/installed
	NODE_PATH=$(WEB_TOOLS)/node_modules $(WEB_TOOLS)/node_modules/.bin/eslint \
		--config web/eslint.config.js --max-warnings 0 web
	$(WEB_TOOLS)/node_modules/.bin/tsc --project web --checkJs --strict

lint: lint-web
