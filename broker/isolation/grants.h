/* Checks that the chosen isolation can give what the settings grant. */
#pragma once

#include "common/error.h"
#include "shell-shim/plan.h"

/* Refuses, by the setting's name, what the plan grants and a microVM cannot be given. */
bool grants_check_for_vm(const struct plan *plan, struct error *err) MUST_CHECK;
