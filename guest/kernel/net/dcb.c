// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* DCB netlink: PFC, traffic classes, rate limits and buffers. The device plays the part of a DCBX
 * agent in firmware, and follows the switch in each setting until the host changes that one.
 */
#include "net.h"

#define COUNTERS_OF_A_PRIORITY (HICAIN_COUNTER_rx_prio1_packets - HICAIN_COUNTER_rx_prio0_packets)
#define VENDOR_WEIGHT (HICAIN_MAX_WEIGHT / HICAIN_PRIORITIES)
#define BITS_IN_KILOBIT 1000

/* DCB has no way to tell its user why. */
#define refuse(netdev, reason...)              \
	({                                     \
		netdev_notice(netdev, reason); \
		-EINVAL;                       \
	})

static int get_pfc(struct net_device *netdev, struct ieee_pfc *pfc)
{
	u64 counters[HICAIN_PRIORITIES][COUNTERS_OF_A_PRIORITY];
	const int first = HICAIN_COUNTER_rx_prio0_packets;
	struct hicain_net *net = netdev_priv(netdev);

	hicain_read_counters(net->adapter, net->port, first, (u64 *)counters,
			     HICAIN_PRIORITIES * COUNTERS_OF_A_PRIORITY);
	for (int i = 0; i < HICAIN_PRIORITIES; i++) {
		pfc->requests[i] = counters[i][HICAIN_COUNTER_tx_prio0_pause - first];
		pfc->indications[i] = counters[i][HICAIN_COUNTER_rx_prio0_pause - first];
	}
	pfc->pfc_cap = HICAIN_PRIORITIES;
	pfc->pfc_en = hicain_qos_read(net).pfc;
	return 0;
}

/* The delay allowance stays 0: the device never runs out of headroom. */
static int set_pfc(struct net_device *netdev, struct ieee_pfc *pfc)
{
	struct hicain_net *net = netdev_priv(netdev);
	struct hicain_cmd_qos *qos = hicain_qos_begin(net);

	qos->pfc = pfc->pfc_en;
	qos->own_parts |= HICAIN_QOS_PFC;
	return hicain_qos_commit(net);
}

static void describe_ets(const struct hicain_cmd_qos *qos, struct ieee_ets *ets)
{
	memcpy(ets->prio_tc, qos->class_of, sizeof(ets->prio_tc));
	memcpy(ets->tc_tx_bw, qos->weights, sizeof(ets->tc_tx_bw));
	for (int i = 0; i < HICAIN_PRIORITIES; i++)
		ets->tc_tsa[i] = qos->weights[i] ? IEEE_8021QAZ_TSA_ETS : IEEE_8021QAZ_TSA_STRICT;
}

static int get_ets(struct net_device *netdev, struct ieee_ets *ets)
{
	struct hicain_net *net = netdev_priv(netdev);
	struct hicain_cmd_qos qos = hicain_qos_read(net);
	bool willing = !(qos.own_parts & HICAIN_QOS_ETS);

	if (willing)
		describe_ets(&qos, ets);
	else
		*ets = net->own_ets;
	ets->willing = willing;
	ets->ets_cap = HICAIN_PRIORITIES;

	/* Every report asks for ETS first, and later lists the entries without asking the driver.
	 */
	return hicain_dscp_entries_update(netdev);
}

static int find_weights(struct net_device *netdev, const struct ieee_ets *ets, u8 *weights)
{
	bool any_share = false;
	unsigned int total = 0;

	for (int i = 0; i < HICAIN_PRIORITIES; i++) {
		switch (ets->tc_tsa[i]) {
		case IEEE_8021QAZ_TSA_STRICT:
			weights[i] = 0;
			break;
		case IEEE_8021QAZ_TSA_VENDOR:
			weights[i] = VENDOR_WEIGHT;
			break;
		case IEEE_8021QAZ_TSA_ETS:
			weights[i] = ets->tc_tx_bw[i] ?: 1;
			total += ets->tc_tx_bw[i];
			any_share = true;
			break;
		default:
			return refuse(netdev, "class %d must be strict, ets or vendor\n", i);
		}
	}
	if (any_share && total != 100)
		return refuse(netdev, "the ets classes' shares add up to %u, not 100\n", total);
	return 0;
}

static int set_ets(struct net_device *netdev, struct ieee_ets *ets)
{
	struct hicain_net *net = netdev_priv(netdev);
	u8 weights[HICAIN_PRIORITIES];
	struct hicain_cmd_qos *qos;
	int err = find_weights(netdev, ets, weights);

	if (err)
		return err;
	for (int i = 0; i < HICAIN_PRIORITIES; i++)
		if (ets->prio_tc[i] >= HICAIN_PRIORITIES)
			return refuse(netdev, "there is no class %u\n", ets->prio_tc[i]);

	qos = hicain_qos_begin(net);
	memcpy(qos->class_of, ets->prio_tc, sizeof(qos->class_of));
	memcpy(qos->weights, weights, sizeof(qos->weights));
	qos->own_parts |= HICAIN_QOS_ETS;
	memcpy(net->own_ets.prio_tc, ets->prio_tc, sizeof(ets->prio_tc));
	memcpy(net->own_ets.tc_tsa, ets->tc_tsa, sizeof(ets->tc_tsa));
	memcpy(net->own_ets.tc_tx_bw, ets->tc_tx_bw, sizeof(ets->tc_tx_bw));
	return hicain_qos_commit(net);
}

static int get_max_rates(struct net_device *netdev, struct ieee_maxrate *rates)
{
	struct hicain_cmd_qos qos = hicain_qos_read(netdev_priv(netdev));

	for (int i = 0; i < HICAIN_PRIORITIES; i++)
		rates->tc_maxrate[i] = div_u64(qos.max_rates[i], BITS_IN_KILOBIT);
	return 0;
}

static int set_max_rates(struct net_device *netdev, struct ieee_maxrate *rates)
{
	struct hicain_net *net = netdev_priv(netdev);
	u64 bits[HICAIN_PRIORITIES];

	for (int i = 0; i < HICAIN_PRIORITIES; i++) {
		if (check_mul_overflow(rates->tc_maxrate[i], BITS_IN_KILOBIT, &bits[i]))
			return refuse(netdev, "the limit of class %d is too high\n", i);
		if (bits[i] && bits[i] < HICAIN_LOWEST_MAX_RATE)
			return refuse(netdev, "the limit of class %d is under %d kb/s\n", i,
				      HICAIN_LOWEST_MAX_RATE / BITS_IN_KILOBIT);
	}
	memcpy(hicain_qos_begin(net)->max_rates, bits, sizeof(bits));
	return hicain_qos_commit(net);
}

static int get_buffers(struct net_device *netdev, struct dcbnl_buffer *buffers)
{
	struct hicain_cmd_qos qos = hicain_qos_read(netdev_priv(netdev));

	memcpy(buffers->prio2buffer, qos.buffer_of, sizeof(buffers->prio2buffer));
	memcpy(buffers->buffer_size, qos.buffer_sizes, sizeof(buffers->buffer_size));
	buffers->total_size = HICAIN_PRIORITIES * HICAIN_MAX_RECEIVE_BUFFER;
	return 0;
}

static int set_buffers(struct net_device *netdev, struct dcbnl_buffer *buffers)
{
	struct hicain_net *net = netdev_priv(netdev);
	struct hicain_cmd_qos *qos;

	for (int i = 0; i < HICAIN_PRIORITIES; i++)
		if (buffers->buffer_size[i] > HICAIN_MAX_RECEIVE_BUFFER)
			return refuse(netdev, "buffer %d can have at most %d bytes\n", i,
				      HICAIN_MAX_RECEIVE_BUFFER);
	qos = hicain_qos_begin(net);
	memcpy(qos->buffer_of, buffers->prio2buffer, sizeof(qos->buffer_of));
	memcpy(qos->buffer_sizes, buffers->buffer_size, sizeof(qos->buffer_sizes));
	return hicain_qos_commit(net);
}

/* The core calls this with a spinlock held. */
static u8 get_mode(struct net_device *netdev)
{
	bool is_hosts = hicain_qos_read(netdev_priv(netdev)).own_parts;

	return DCB_CAP_DCBX_VER_IEEE | (is_hosts ? DCB_CAP_DCBX_HOST : DCB_CAP_DCBX_LLD_MANAGED);
}

/* mlnx_qos adds the host's bit to the present mode, or asks for firmware with no bits at all. */
static u8 set_mode(struct net_device *netdev, u8 mode)
{
	struct hicain_net *net = netdev_priv(netdev);
	struct hicain_cmd_qos *qos;

	if ((mode & DCB_CAP_DCBX_VER_CEE) && !(mode & DCB_CAP_DCBX_VER_IEEE))
		return !!refuse(netdev, "DCB follows IEEE 802.1Qaz, not CEE\n");
	if (hicain_dscp_entries_update(netdev))
		return 1;
	qos = hicain_qos_begin(net);
	if (!(qos->own_parts & HICAIN_QOS_ETS))
		describe_ets(qos, &net->own_ets);
	qos->own_parts =
		mode & (DCB_CAP_DCBX_HOST | DCB_CAP_DCBX_STATIC) ? HICAIN_QOS_ALL_PARTS : 0;
	return !!hicain_qos_commit(net);
}

const struct dcbnl_rtnl_ops hicain_dcb_ops = {
	.ieee_getpfc = get_pfc,
	.ieee_setpfc = set_pfc,
	.ieee_getets = get_ets,
	.ieee_setets = set_ets,
	.ieee_getmaxrate = get_max_rates,
	.ieee_setmaxrate = set_max_rates,
	.ieee_setapp = hicain_dscp_entry_add,
	.ieee_delapp = hicain_dscp_entry_delete,
	.dcbnl_getapptrust = hicain_trust_get,
	.dcbnl_setapptrust = hicain_trust_set,
	.dcbnl_getbuffer = get_buffers,
	.dcbnl_setbuffer = set_buffers,
	.getdcbx = get_mode,
	.setdcbx = set_mode,
};
