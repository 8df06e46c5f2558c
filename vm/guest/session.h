/* Turns a guest that is ready into one session's. */
#pragma once

#include "vm/guest/lock.h"
#include "vm/guest/relay.h"

/* Waits for FRAME_LAUNCH, makes the guest that session's, and starts the shim. */
bool session_launch(struct guest_relay *relay, struct lock_maps maps, struct error *err) MUST_CHECK;
