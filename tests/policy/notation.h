/* Values written as in Dogwood's traces: {a: 1, b: ["x"], c: 1.5, d: Agent::"id"}. */
#pragma once

#include "policy-lang/syntax/parser.h"

/* A parser at the start of a copy of `text`. */
struct parser notation_open(struct compiler *compiler, struct span text);
/* A number with a fraction is a foreign value. */
struct value notation_value(struct parser *parser);
/* `name: value` pairs up to and including `close`. */
struct value notation_record(struct parser *parser, const char *close);

/* The record that has these pairs. Aborts if they are malformed. */
struct value record_from_text(struct arena *arena, const char *pairs);
