# Makes a Debian cloud image a host that the user "sweeper" can log in to. Fill in the word that begins with REPLACE
# with the public half of the key in the pool's spec.ssh.secretRef. See docs/guides/workers/joining.md.
apiVersion: v1
kind: Secret
metadata: {name: host-worker}
stringData:
  user-data: |
    #cloud-config
    hostname: "{{worker}}"
    ssh_genkeytypes: [ed25519]
    users:
      - name: sweeper
        shell: /bin/bash
        ssh_authorized_keys:
          - "REPLACE_WITH_PUBLIC_KEY"

    bootcmd:
      # On EC2, a task could otherwise read this file, and the host key in it, from the metadata service.
      - ip rule add to 169.254.169.254 uidrange 1-4294967294 prohibit protocol kernel

    write_files:
      # Debian starts no sshd while this exists. Tasks come as soon as a login works.
      - path: /etc/ssh/sshd_not_to_be_run
      - path: /etc/ssh/worker_key
        permissions: "0600"
        encoding: b64
        content: "{{hostKey}}"
      - path: /etc/ssh/worker_key.pub
        content: "{{hostPublicKey}}"
      - path: /etc/ssh/sshd_config.d/10-sweepgrid.conf
        content: |
          HostKey /etc/ssh/worker_key
          # A connection whose other end has vanished would keep the VM on.
          ClientAliveInterval 30

    runcmd:
      - set -e
      # Install here what your tasks need.
      - rm /etc/ssh/sshd_not_to_be_run
      - systemctl restart --no-block ssh
