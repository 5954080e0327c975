// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The device's DSCP map, as DCB application entries. The rules are those of mlx5, which mlnx_qos
 * relies on: DSCP is trusted while there is an entry, a new entry replaces the old one of its DSCP,
 * and a DSCP with none has priority 0. The DCB core keeps the entries, and RTNL guards them.
 */
#include "net.h"

static int change_entry(struct net_device *netdev, u8 dscp, u8 priority,
			int (*change)(struct net_device *, struct dcb_app *))
{
	struct dcb_app entry = { IEEE_8021QAZ_APP_SEL_DSCP, priority, dscp };

	return change(netdev, &entry);
}

/* The switch may have changed the map, and a move to another namespace drops the entries. */
int hicain_dscp_entries_update(struct net_device *netdev)
{
	struct hicain_cmd_qos qos = hicain_qos_read(netdev_priv(netdev));
	bool is_own = qos.own_parts & HICAIN_QOS_CLASSIFIER;
	struct dcb_ieee_app_dscp_map listed;
	int err = 0;

	dcb_ieee_getapp_dscp_prio_mask_map(netdev, &listed);
	for (int dscp = 0; dscp < HICAIN_DSCPS && !err; dscp++) {
		u8 priority = qos.priority_of_dscp[dscp];

		if (listed.map[dscp] == (qos.trusts_dscp ? BIT(priority) : 0))
			continue;
		if (listed.map[dscp])
			change_entry(netdev, dscp, __ffs(listed.map[dscp]), dcb_ieee_delapp);
		if (qos.trusts_dscp && (priority || !is_own))
			err = change_entry(netdev, dscp, priority, dcb_ieee_setapp);
	}
	return err;
}

static int give_entries_to_device(struct net_device *netdev)
{
	struct hicain_net *net = netdev_priv(netdev);
	struct hicain_cmd_qos *qos = hicain_qos_begin(net);
	struct dcb_ieee_app_dscp_map listed;

	dcb_ieee_getapp_dscp_prio_mask_map(netdev, &listed);
	for (int dscp = 0; dscp < HICAIN_DSCPS; dscp++)
		qos->priority_of_dscp[dscp] = listed.map[dscp] ? __ffs(listed.map[dscp]) : 0;
	qos->trusts_dscp = !!memchr_inv(listed.map, 0, sizeof(listed.map));
	qos->own_parts |= HICAIN_QOS_CLASSIFIER;
	return hicain_qos_commit(net);
}

static int prepare_change(struct net_device *netdev, const struct dcb_app *entry)
{
	if (entry->selector != IEEE_8021QAZ_APP_SEL_DSCP)
		return -EOPNOTSUPP;
	if (entry->protocol >= HICAIN_DSCPS || entry->priority >= HICAIN_PRIORITIES)
		return -ERANGE;
	return hicain_dscp_entries_update(netdev);
}

int hicain_dscp_entry_add(struct net_device *netdev, struct dcb_app *entry)
{
	struct hicain_net *net = netdev_priv(netdev);
	int err = prepare_change(netdev, entry);
	u8 old;

	if (err)
		return err;
	old = dcb_ieee_getapp_mask(netdev, entry);
	if (old)
		change_entry(netdev, entry->protocol, __ffs(old), dcb_ieee_delapp);
	net->replaced_entries[entry->protocol] = old & ~BIT(entry->priority);
	return dcb_ieee_setapp(netdev, entry) ?: give_entries_to_device(netdev);
}

int hicain_dscp_entry_delete(struct net_device *netdev, struct dcb_app *entry)
{
	struct hicain_net *net = netdev_priv(netdev);
	int err = prepare_change(netdev, entry);
	bool was_replaced;

	if (err)
		return err;
	/* `dcb app replace` adds the new entry, and then deletes the one that it has replaced. */
	was_replaced = net->replaced_entries[entry->protocol] == BIT(entry->priority);
	net->replaced_entries[entry->protocol] = 0;
	err = dcb_ieee_delapp(netdev, entry);
	if (err)
		return was_replaced ? 0 : err;
	return give_entries_to_device(netdev);
}

/* A frame that is not IP always goes by its tag. */
static const u8 trust_order[] = { IEEE_8021QAZ_APP_SEL_DSCP, DCB_APP_SEL_PCP };

int hicain_trust_get(struct net_device *netdev, u8 *selectors, int *count)
{
	int first = !hicain_qos_read(netdev_priv(netdev)).trusts_dscp;

	*count = ARRAY_SIZE(trust_order) - first;
	memcpy(selectors, trust_order + first, *count);
	return 0;
}

/* Trust in DSCP starts with the usual map. */
int hicain_trust_set(struct net_device *netdev, u8 *selectors, int count)
{
	struct hicain_net *net = netdev_priv(netdev);
	bool trusts_dscp = count && selectors[0] == IEEE_8021QAZ_APP_SEL_DSCP;
	const int first = !trusts_dscp;
	struct hicain_cmd_qos *qos;
	int err;

	if (!count || count > ARRAY_SIZE(trust_order) - first ||
	    memcmp(selectors, trust_order + first, count) != 0)
		return -EOPNOTSUPP;
	err = hicain_dscp_entries_update(netdev);
	if (err)
		return err;
	if (trusts_dscp && !hicain_qos_read(net).trusts_dscp) {
		for (int dscp = 0; dscp < HICAIN_DSCPS && !err; dscp++)
			err = change_entry(netdev, dscp, dscp / HICAIN_PRIORITIES, dcb_ieee_setapp);
		return err ?: give_entries_to_device(netdev);
	}
	qos = hicain_qos_begin(net);
	qos->trusts_dscp = trusts_dscp;
	qos->own_parts |= HICAIN_QOS_CLASSIFIER;
	return hicain_qos_commit(net);
}
