/* A tool's grammar in memory. docs/reference/commands.md describes the file that it is read from.
 */
#pragma once

#include "broker/command/command.h"
#include "broker/command/names.h"
#include "broker/config/json.h"

struct tool_option {
    struct string_list spellings;
    enum {
        NO_VALUE,
        ATTACHED_VALUE, /* optional, so only as -xVALUE or --name=VALUE */
        REQUIRED_VALUE,
    } value;
};

struct effect_rule {
    struct string_list with;
    struct string_list values;
    struct string_list without;
    int operands;
    struct string_list operand_is;
    struct string_list matching;
    const char *effect;     /* NULL if the rule leaves it open */
    const char *subcommand; /* likewise */
    struct string_list flags;
    const struct effect_rule *next;
};

/* A tool, or one of its commands at any depth. All zeroes knows nothing. */
struct grammar {
    const struct grammar *parent;
    const char *name;
    const char *path; /* the names below the tool, "s3 cp"; NULL for the tool */
    const struct grammar *same_as;

    struct names options;        /* of struct tool_option */
    struct names global_options; /* also known to the commands below */
    int options_until;           /* this operand ends the options; 0 if only "--" does */
    struct string_list last_options;

    struct names commands; /* of struct grammar */
    const char *default_command;
    bool words_given;
    int words; /* how many of the operands that follow name a command, listed or not */

    const char *effect;
    const struct effect_rule *rules;
    bool separate_file;
    bool other_repository;
};

struct tool {
    struct grammar grammar;
    bool unknown; /* stands for any program that has no grammar */

    bool abbreviated_options;
    bool abbreviated_commands;
    bool negated_options;
    bool one_dash_options;
    bool no_clusters;
    bool plain_operands;
    struct string_list skip;
    struct string_list help;
    struct string_list becomes;

    bool interpreter;
    struct string_list no_script_options;
    const char *module_option;

    const char *directory_option;
    const char *git_dir_option;
    const char *bare_option;
};

/* Adds `json`, which lies at `place` in `file`, to `tool`, copying into `arena`. After an error,
 * `tool` is usable but holds only some of the additions. */
bool tool_extend(struct tool *tool, struct arena *arena, const struct json_file *file,
                 const struct json_place *place, json_t *json, struct error *err) MUST_CHECK;

struct tool_match {
    const struct tool *tool; /* NULL if the name has no grammar */
    const char *program;
    const char *command; /* what a name such as "git-*" leaves over, else NULL */
};

struct tool_match grammars_find(struct grammars *grammars, const char *name);

/* These parse no grammar. */
/* `name` if `program` can hold it, else what an installed file of that name is recorded as. */
const char *grammars_program(const struct grammars *grammars, const char *name);
/* Every effect that a command can have, until the next grammars_add. */
struct string_list grammars_effects(const struct grammars *grammars);
/* Whether a user's file has been added. */
bool grammars_extended(const struct grammars *grammars);
