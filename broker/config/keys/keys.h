/* Reads weir.json into `struct settings`, led by tables of its keys. */
#pragma once

#include "broker/config/settings.h"

struct parser {
    struct settings *settings;
    const struct json_file *file;
    struct path_bases bases;
    struct arena *arena;
    struct error *err;
    void *record; /* what the keys' offsets count from */
};

/* A value in the file, with the key that it is under. */
struct node {
    const struct key *key;
    const char *name; /* "files.read" */
    const struct json_place *place;
    json_t *value;
};

typedef bool node_reader(const struct parser *parser, const struct node *node);

/* A table of keys ends with one without a name. */
struct key {
    const char *name;
    json_type type;
    const char *example;
    node_reader *read;
    /* Checks one string of the value, and returns the form to store at `offset`, or NULL. */
    const char *(*convert)(const struct parser *parser, const struct node *node);
    size_t offset;
    const struct key *members;
};

/* As a key's type: its reader checks that. */
#define ANY_TYPE JSON_NULL
#define INTO(member) offsetof(struct settings, member)

#define reject(parser, node, ...) fail_at((parser)->file, (node)->place, (parser)->err, __VA_ARGS__)

bool check_type(const struct parser *parser, const struct node *node, json_type type);
bool check_path(const struct parser *parser, const struct node *node, const char *path);
const char *as_path(const struct parser *parser, const struct node *node);
bool is_variable_name(const char *name);
bool check_variable(const struct parser *parser, const struct node *node, const char *name);
const char *as_variable(const struct parser *parser, const struct node *node);
/* "NAME=value", of an object's member. */
const char *as_assignment(const struct parser *parser, const struct node *node);
/* Letters and digits, besides that. */
bool has_only(const char *text, const char *punctuation);

enum {
    MAX_DURATION = 30 * 24 * 60 * 60
};

/* In seconds, or -1. */
int64_t duration_of(const json_t *value);
/* One of at least a second. */
bool read_timeout(const struct parser *parser, const struct node *node, int64_t *seconds);

/* Of a list's items or an object's members. */
size_t node_size(const struct node *node);
/* Calls `read` for each of those. Its place has its index, and a member's key. */
bool read_each(const struct parser *parser, const struct node *node, node_reader *read);

bool read_node(const struct parser *parser, const struct node *node);
/* Readers for tables: of one string, of a list or object of strings, and of the key's `members`. */
node_reader read_string, read_list, read_members;
/* For a key that depends on others, or that only editors read: this checks just its type. */
node_reader read_later;
