/* Which event each kind of record becomes, and the query that describes it. */
#pragma once

#include "broker/history/history.h"

/* The columns of a description. */
enum {
    EVENT_BODY,
    EVENT_WARNS,
    EVENT_ATTRIBUTES, /* and all after it, by their names. One that is NULL is left out */
};

/* Before the name of an attribute that is not to be a number or a string. */
#define AS_BOOLEAN "boolean "
#define AS_LIST "list " /* from a JSON array of strings */

struct event_type {
    const char *name;
    /* At most one row. ?1 is the record's seq, and ?2 the id of the action that it is about. */
    const char *sql;
    enum record_kind kind;
    enum {
        ABOUT_NO_ACTION,
        ABOUT_ITSELF,
        ABOUT_LINK,
    } about;
    const char *to_action; /* a query from that to the action's id, or NULL if it is the id */
};

/* It ends with an entry without a name. */
extern const struct event_type event_types[];
