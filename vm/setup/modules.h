/* Picks the guest's modules, and packs them in the order that they load. */
#pragma once

#include "common/buffer.h"

/* What the guest's init needs, besides what these depend on. */
#define GUEST_MODULES "virtio_mmio,virtio_console,virtio_pci,virtiofs,unix_diag,virtio_balloon"

/* Writes IMAGE_MODULES from a kernel's `folder` in lib/modules. */
bool modules_pack(const char *folder, struct buffer *archive, struct error *err) MUST_CHECK;
