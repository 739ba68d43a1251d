# What tests/harness/confined.py drives. The GPU's tests find it among the checks.
$(BIN)/run-confined $(BUILD)/checks/run-confined: \
	$(call objects,tests/programs/run_confined.c agent/os/family.c agent/os/kernel_file.c) $(COMMON)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBRARIES) -o $@

test-programs: $(BIN)/run-confined
CHECKS += $(BUILD)/checks/run-confined
