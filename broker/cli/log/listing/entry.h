/* One row of a listing, an action or a hit of a limit, copied out of its history. */
#pragma once

#include "broker/history/database.h"

/* Its strings are printable, and never NULL. It is one allocation. */
struct log_entry {
    size_t history; /* its place on the shelf */
    int64_t id, parent;
    bool is_open; /* running or held */
    bool would_deny;
    size_t size;
    const char *time, *ended, *session, *agent;
    const char *json; /* its line. Under --json it stands for all that follow */
    const char *verdict, *outcome, *summary, *remark;
    char strings[];
};

/* `row` is one of `actions`. */
struct log_entry *entry_of_action(struct database *database, sqlite3_stmt *row, bool as_json);
/* `*entry` is NULL if there is no such action. */
bool entry_find(struct database *database, int64_t id, bool as_json, struct log_entry **entry,
                struct error *err) MUST_CHECK;

/* The hits with ids from ?1 to ?2 and times from ?3 to before ?4, for entry_of_hit. */
struct query entry_query_hits(struct database *database);
struct log_entry *entry_of_hit(const struct query *hit);

typedef VEC(struct log_entry *) entry_vec;
void entries_free(entry_vec *entries);
#define cleanup_entries CLEANUP(entries_free)
