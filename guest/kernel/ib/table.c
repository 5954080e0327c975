// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Gives out object numbers, in any context.
 *
 * Numbers go round in a cycle, so that a late packet, key or request meant for a dead object does
 * not meet a new one.
 */
#include "ib.h"

void hicain_table_init(struct hicain_table *table, u32 first, u32 limit)
{
	xa_init_flags(&table->objects, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ);
	table->numbers = XA_LIMIT(first, limit - 1);
}

int hicain_table_add(struct hicain_table *table, void *object, u32 *number, gfp_t gfp)
{
	unsigned long flags;
	int err;

	xa_lock_irqsave(&table->objects, flags);
	err = __xa_alloc_cyclic(&table->objects, number, object, table->numbers, &table->next, gfp);
	xa_unlock_irqrestore(&table->objects, flags);
	return err < 0 ? -ENOMEM : 0;
}

void hicain_table_remove(struct hicain_table *table, u32 number)
{
	unsigned long flags;

	xa_lock_irqsave(&table->objects, flags);
	__xa_erase(&table->objects, number);
	xa_unlock_irqrestore(&table->objects, flags);
}
