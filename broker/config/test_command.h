/* The command that runs a project's tests, for the starter policy's gate. */
#pragma once

#include "broker/workspace.h"

/* As it would be typed at the workspace's root, or NULL if no file there suggests one. */
const char *test_command_find(const struct workspace *workspace, struct arena *arena);

/* The `command` field that rules will see when `typed` is run at the workspace's root, which must
 * be the working directory. Fails for what could never match, such as a pipeline. */
const char *test_command_spell(const struct workspace *workspace, const char *typed,
                               struct arena *arena, struct error *err);

/* Whether test_command_find can give it. The built-in grammars fold none of those. */
bool test_command_is_usual(const char *command);
