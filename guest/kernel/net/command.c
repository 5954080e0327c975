// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The command path, which both modules use. */
#include "net.h"

int hicain_command_init(struct hicain_adapter *adapter)
{
	spin_lock_init(&adapter->command_lock);
	adapter->command = dmam_alloc_coherent(&adapter->pdev->dev, sizeof(*adapter->command),
					       &adapter->command_dma, GFP_KERNEL);
	return adapter->command ? 0 : -ENOMEM;
}

static int run_locked(struct hicain_adapter *adapter, enum hicain_opcode opcode, u32 id)
{
	struct hicain_command *command = adapter->command;

	command->opcode = opcode;
	command->id = id;
	command->status = EIO; /* stays if the device is gone */
	writeq(adapter->command_dma, adapter->registers + HICAIN_REG_COMMAND);
	dma_rmb();
	return -(int)READ_ONCE(command->status);
}

int hicain_execute(struct hicain_adapter *adapter, enum hicain_opcode opcode, u32 id,
		   void *arguments, size_t size)
{
	void *payload = adapter->command->counters;
	unsigned long flags;
	int err;

	spin_lock_irqsave(&adapter->command_lock, flags);
	if (size)
		memcpy(payload, arguments, size);
	err = run_locked(adapter, opcode, id);
	if (size && !err)
		memcpy(arguments, payload, size);
	spin_unlock_irqrestore(&adapter->command_lock, flags);
	return err;
}
EXPORT_SYMBOL_GPL(hicain_execute);

void hicain_read_counters(struct hicain_adapter *adapter, u32 port, enum hicain_counter first,
			  u64 *values, unsigned int count)
{
	unsigned long flags;

	spin_lock_irqsave(&adapter->command_lock, flags);
	if (run_locked(adapter, HICAIN_CMD_QUERY_COUNTERS, port))
		memset(values, 0, count * sizeof(*values));
	else
		memcpy(values, adapter->command->counters + first, count * sizeof(*values));
	spin_unlock_irqrestore(&adapter->command_lock, flags);
}
EXPORT_SYMBOL_GPL(hicain_read_counters);

struct hicain_cmd_qos hicain_qos_read(struct hicain_net *net)
{
	struct hicain_cmd_qos qos = {};

	hicain_execute(net->adapter, HICAIN_CMD_QUERY_QOS, net->port, &qos, sizeof(qos));
	return qos;
}

struct hicain_cmd_qos *hicain_qos_begin(struct hicain_net *net)
{
	mutex_lock(&net->qos_lock);
	net->next_qos = hicain_qos_read(net);
	return &net->next_qos;
}

int hicain_qos_commit(struct hicain_net *net)
{
	int err = hicain_execute(net->adapter, HICAIN_CMD_SET_QOS, net->port, &net->next_qos,
				 sizeof(net->next_qos));

	mutex_unlock(&net->qos_lock);
	return err;
}
