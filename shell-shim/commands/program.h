/* Finds a command's program and executes it, or says why that failed. */
#pragma once

#include "common/error.h"

/* A spawner's child may be killed at any moment, so it must take no lock, and allocate nothing. Nor
 * may it leave the marks of a sanitizer on a stack that the next one uses. */
#define IN_CHILD __attribute__((no_sanitize_address))

/* As execvpe, which would take PATH from the shim's environment. Returns an errno. */
int program_exec(char *const *argv, char *const *env);
/* Whether `program` is a path, and something is there. */
bool program_names_entry(const char *program);
/* For an exec that failed with `code`. Returns the exit status. The message may be empty. */
int program_explain_failure(const char *program, int code, bool names_entry, struct error *err);
