# Makes a Debian 13 cloud image join an HTCondor pool. Fill in the two words that begin with REPLACE.
# docs/guides/workers/joining.md says how to set up the frontend, and how to make the token.
apiVersion: v1
kind: Secret
metadata: {name: htcondor-worker}
stringData:
  user-data: |
    #cloud-config
    # The operator knows a worker by its name, which HTCondor looks up, and replaces with what it finds.
    hostname: "{{worker}}"
    fqdn: "{{worker}}"
    manage_etc_hosts: localhost
    ssh_genkeytypes: [ed25519]

    bootcmd:
      # On EC2, a task could otherwise read this file, and the token in it, from the metadata service.
      - ip rule add to 169.254.169.254 uidrange 1-4294967294 prohibit protocol kernel

    write_files:
      - path: /etc/condor/tokens.d/join
        permissions: "0600"
        content: |
          REPLACE_WITH_TOKEN
      - path: /etc/condor/config.d/50-sweepgrid
        content: |
          CONDOR_HOST = REPLACE_WITH_FRONTEND
          DAEMON_LIST = MASTER STARTD
          NETWORK_HOSTNAME = {{worker}}
          # The worker dials the frontend, and needs no open port.
          CCB_ADDRESS = $(COLLECTOR_HOST)
          use feature : PartitionableSlot
          # Other jobs would keep the VM on, or be killed with it.
          START = stringListMember("{{worker}}", TARGET.SweepgridWorkers) =?= true
          # Both only delay the first job.
          RunBenchmarks = false
          ENABLE_KERNEL_TUNING = false

    runcmd:
      - set -e
      - |
        if ! command -v condor_master; then
          apt-get -o Acquire::Retries=5 update
          DEBIAN_FRONTEND=noninteractive apt-get -o Acquire::Retries=5 -o DPkg::Lock::Timeout=300 \
            install -y --no-install-recommends condor
        fi
      - systemctl start --no-block condor
