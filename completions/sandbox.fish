# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_sandbox_global_optspecs
    string join \n C= h/help V/version
end

function __fish_sandbox_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_sandbox_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_sandbox_using_subcommand
    set -l cmd (__fish_sandbox_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c sandbox -n "__fish_sandbox_needs_command" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_needs_command" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_needs_command" -s V -l version -d 'Print version'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "run" -d 'Run one command in a fresh sandbox'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "start" -d 'Start a sandbox that lives on, for `sandbox exec`'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "exec" -d 'Run a command in a sandbox that `sandbox start` has started'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "stop" -d 'End a long-lived sandbox, keeping its changes in the draft'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "ps" -d 'List the sandboxes that are running, and the spares'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "bundle" -d 'Write an OCI bundle for a command, to read or to run with plain runsc'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "status" -d 'List what the draft changes'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "diff" -d 'Show the draft as a patch'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "apply" -d 'Let changes out: into the checkout, a branch or a pull request'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "discard" -d 'Drop changes; with no PATH, everything the sandbox ever wrote here'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "undo" -d 'Take back the last apply, and return its changes to the draft'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "log" -d 'Show what a run executed, reached and changed'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "batch" -d 'Run one command over many repositories, each in a fresh clone and a sandbox of its own'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "batch-share"
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "cp" -d 'Copy a file or a folder into or out of a long-lived sandbox'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "mcp" -d 'Offer a sandbox to an agent, as an MCP server on stdin and stdout'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "hook" -d 'Make an agent\'s shell commands run in a sandbox; its settings call this'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "hooked" -d 'Run one command of an agent; `sandbox hook` writes this call'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "policy" -d 'Show what a command could see and do here, and where each setting came from'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "trust" -d 'Let the checkout\'s sandbox.toml loosen the sandbox, for as long as it stays unchanged'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "setup" -d 'Install or update runsc, without root'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "doctor" -d 'Try each requirement, and print the fix for any that fails'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "gc" -d 'Remove what is no longer needed, and show the space in use'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "pull" -d 'Fetch an image, or update a tag, and print its digest'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "completions" -d 'Print the completion script for a shell'
complete -c sandbox -n "__fish_sandbox_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l report -d 'Write the result to FILE as JSON' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l repo -d 'Work on a fresh clone of a URL or path, which is removed afterwards' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l patch -d 'Write the clone\'s changes to FILE, for `git apply`' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l branch -d 'Commit to a new branch, and leave the working tree and the index alone' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -s m -l message -d 'The commit\'s message, and the pull request\'s title' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l pr-interval -d 'Leave this long between one pull request and the next [default: 1s]' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l profile -d 'Start from a named policy: default, strict, agent, or one from your config' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l allow -d 'Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l add-host -d 'Resolve NAME to IP, whatever its range; it still needs --allow' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l publish -d 'Serve a port of the sandbox on the host\'s loopback' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l env -d 'Pass a variable from the host, or set it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l secret -d 'Let the command use the host\'s variable NAME towards HOST, without ever holding it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l mount -d 'Show a host path, read-only unless it ends in :rw' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l hide -d 'Hide paths of the checkout, written as in .gitignore' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l write -d 'Hold changes for review (the default), apply them on success, discard them, or write them directly' -r -f -a "review\t''
apply\t''
discard\t''
direct\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l memory -d 'Cap memory, files in /tmp included, such as 512m or 4g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l cpus -d 'Cap the CPUs in use, such as 2 or 0.5' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l pids -d 'Cap the number of processes and threads' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l disk -d 'Cap what the command may write to disk, such as 10g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l timeout -d 'End the command after this long, such as 90s or 1h30m, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l image -d 'Use an OCI image as the root, in place of the host\'s toolchains' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l platform -d 'How gVisor intercepts system calls' -r -f -a "systrap\t''
kvm\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l apply-on-failure -d 'With --write apply, apply the changes of a command that failed too'
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -s q -l quiet -d 'Say nothing of refusals and held changes'
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l pr -d 'Commit to a new branch, push it, and open a pull request with gh or glab'
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l accept -d 'Also let out files that tools or CI run unprompted, and links that lead out of the checkout'
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l fail-on-deny -d 'Fail if any connection or request was refused'
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -l cold -d 'Neither use nor leave a sandbox booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand run" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l idle-timeout -d 'End the sandbox after this long without a command; 0 or none keeps it until `stop`' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l profile -d 'Start from a named policy: default, strict, agent, or one from your config' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l allow -d 'Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l add-host -d 'Resolve NAME to IP, whatever its range; it still needs --allow' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l publish -d 'Serve a port of the sandbox on the host\'s loopback' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l env -d 'Pass a variable from the host, or set it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l secret -d 'Let the command use the host\'s variable NAME towards HOST, without ever holding it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l mount -d 'Show a host path, read-only unless it ends in :rw' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l hide -d 'Hide paths of the checkout, written as in .gitignore' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l write -d 'Hold changes for review (the default), apply them on success, discard them, or write them directly' -r -f -a "review\t''
apply\t''
discard\t''
direct\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l memory -d 'Cap memory, files in /tmp included, such as 512m or 4g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l cpus -d 'Cap the CPUs in use, such as 2 or 0.5' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l pids -d 'Cap the number of processes and threads' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l disk -d 'Cap what the command may write to disk, such as 10g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l timeout -d 'End the command after this long, such as 90s or 1h30m, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l image -d 'Use an OCI image as the root, in place of the host\'s toolchains' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l platform -d 'How gVisor intercepts system calls' -r -f -a "systrap\t''
kvm\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -s q -l quiet -d 'Print nothing on success'
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l fail-on-deny -d 'Fail if any connection or request was refused'
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -l cold -d 'Neither use nor leave a sandbox booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand start" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand exec" -l timeout -d 'End the command after this long, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand exec" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand exec" -l apply-on-failure -d 'With --write apply, apply the changes of a command that failed too'
complete -c sandbox -n "__fish_sandbox_using_subcommand exec" -s q -l quiet -d 'Say nothing of refusals and held changes'
complete -c sandbox -n "__fish_sandbox_using_subcommand exec" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand stop" -l report -d 'Write the result to FILE as JSON' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand stop" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand stop" -l spares -d 'End the sandboxes that were booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand stop" -l apply-on-failure -d 'With --write apply, apply the changes of a command that failed too'
complete -c sandbox -n "__fish_sandbox_using_subcommand stop" -s q -l quiet -d 'Say nothing of refusals and held changes'
complete -c sandbox -n "__fish_sandbox_using_subcommand stop" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand ps" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand ps" -l json -d 'Print JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand ps" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l profile -d 'Start from a named policy: default, strict, agent, or one from your config' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l allow -d 'Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l add-host -d 'Resolve NAME to IP, whatever its range; it still needs --allow' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l publish -d 'Serve a port of the sandbox on the host\'s loopback' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l env -d 'Pass a variable from the host, or set it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l secret -d 'Let the command use the host\'s variable NAME towards HOST, without ever holding it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l mount -d 'Show a host path, read-only unless it ends in :rw' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l hide -d 'Hide paths of the checkout, written as in .gitignore' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l write -d 'Hold changes for review (the default), apply them on success, discard them, or write them directly' -r -f -a "review\t''
apply\t''
discard\t''
direct\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l memory -d 'Cap memory, files in /tmp included, such as 512m or 4g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l cpus -d 'Cap the CPUs in use, such as 2 or 0.5' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l pids -d 'Cap the number of processes and threads' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l disk -d 'Cap what the command may write to disk, such as 10g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l timeout -d 'End the command after this long, such as 90s or 1h30m, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l image -d 'Use an OCI image as the root, in place of the host\'s toolchains' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l platform -d 'How gVisor intercepts system calls' -r -f -a "systrap\t''
kvm\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l fail-on-deny -d 'Fail if any connection or request was refused'
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -l cold -d 'Neither use nor leave a sandbox booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand bundle" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand status" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand status" -l ignored -d 'Include the files that git ignores'
complete -c sandbox -n "__fish_sandbox_using_subcommand status" -l json -d 'Print JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand status" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand diff" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand diff" -l ignored -d 'Include the files that git ignores'
complete -c sandbox -n "__fish_sandbox_using_subcommand diff" -l stat -d 'Show only how many lines each file gains and loses'
complete -c sandbox -n "__fish_sandbox_using_subcommand diff" -l conflicts -d 'Show the sandbox\'s side of each conflict'
complete -c sandbox -n "__fish_sandbox_using_subcommand diff" -l no-pager -d 'Do not start a pager'
complete -c sandbox -n "__fish_sandbox_using_subcommand diff" -l json -d 'Print JSON, with a readable patch for each file'
complete -c sandbox -n "__fish_sandbox_using_subcommand diff" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -l branch -d 'Commit to a new branch, and leave the working tree and the index alone' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -s m -l message -d 'The commit\'s message, and the pull request\'s title' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -l from -d 'Take only the commits on this branch of the sandbox\'s, as `status` names it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -l ignored -d 'Include the files that git ignores'
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -l pr -d 'Commit to a new branch, push it, and open a pull request with gh or glab'
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -l accept -d 'Also let out files that tools or CI run unprompted, and links that lead out of the checkout'
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -l merge -d 'End conflicts by merging both versions'
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -l overwrite -d 'End conflicts by replacing your version with the sandbox\'s'
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -l json -d 'Print JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand apply" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand discard" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand discard" -l json -d 'Print JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand discard" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand undo" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand undo" -l json -d 'Print JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand undo" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand log" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand log" -l list -d 'List the checkout\'s runs'
complete -c sandbox -n "__fish_sandbox_using_subcommand log" -l verify -d 'Check the hash chain, and exit 1 unless the trail is whole'
complete -c sandbox -n "__fish_sandbox_using_subcommand log" -l suggest -d 'Print the smallest allow list that covers what RUN, or all the checkout\'s runs, tried'
complete -c sandbox -n "__fish_sandbox_using_subcommand log" -l all -d 'Take the runs of every checkout'
complete -c sandbox -n "__fish_sandbox_using_subcommand log" -l full -d 'Show every program, argument and network event'
complete -c sandbox -n "__fish_sandbox_using_subcommand log" -l json -d 'Print JSON; for a run, its records, one to a line'
complete -c sandbox -n "__fish_sandbox_using_subcommand log" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l repos -d 'A file with a path or URL[#REF] on each line, or - for stdin' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -s j -l jobs -d 'How many to run at once [default: one for each CPU, as far as memory allows; on Kubernetes, 10 pods]' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l shard -d 'Take only share I of N, counted from 1; a repository always falls in the same one' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l branch -d 'Commit to a new branch, and leave the working tree and the index alone' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -s m -l message -d 'The commit\'s message, and the pull request\'s title' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l pr-interval -d 'Leave this long between one pull request and the next [default: 1s]' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l worker-image -d 'The pods\' image, which has this program, runsc, git and the tools that CMD needs' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l context -d 'The kubeconfig context to use' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l namespace -d 'The namespace to use' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l credentials -d 'A Secret whose keys become variables of the supervisor, not the command: GIT_CREDENTIALS, GH_TOKEN, those of --secret' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l runtime-class -d 'Put each pod in this RuntimeClass, such as a Kata or Firecracker microVM' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l seccomp-profile -d 'A seccomp profile on the nodes, in place of Unconfined' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l apparmor-profile -d 'An AppArmor profile on the nodes, in place of Unconfined' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l retries -d 'How often to try a pod again when it, a clone or a push fails' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l profile -d 'Start from a named policy: default, strict, agent, or one from your config' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l allow -d 'Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l add-host -d 'Resolve NAME to IP, whatever its range; it still needs --allow' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l publish -d 'Serve a port of the sandbox on the host\'s loopback' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l env -d 'Pass a variable from the host, or set it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l secret -d 'Let the command use the host\'s variable NAME towards HOST, without ever holding it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l mount -d 'Show a host path, read-only unless it ends in :rw' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l hide -d 'Hide paths of the checkout, written as in .gitignore' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l write -d 'Hold changes for review (the default), apply them on success, discard them, or write them directly' -r -f -a "review\t''
apply\t''
discard\t''
direct\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l memory -d 'Cap memory, files in /tmp included, such as 512m or 4g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l cpus -d 'Cap the CPUs in use, such as 2 or 0.5' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l pids -d 'Cap the number of processes and threads' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l disk -d 'Cap what the command may write to disk, such as 10g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l timeout -d 'End the command after this long, such as 90s or 1h30m, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l image -d 'Use an OCI image as the root, in place of the host\'s toolchains' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l platform -d 'How gVisor intercepts system calls' -r -f -a "systrap\t''
kvm\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l fresh -d 'Also run again in the repositories that an unfinished batch found unchanged'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l pr -d 'Commit to a new branch, push it, and open a pull request with gh or glab'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l accept -d 'Also let out files that tools or CI run unprompted, and links that lead out of the checkout'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l json -d 'Print the results as JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -s q -l quiet -d 'Show no progress'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l kubernetes -d 'Run the tasks in the pods of an Indexed Job, through your kubectl'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l dry-run -d 'Print the manifests, and submit nothing'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l fail-on-deny -d 'Fail if any connection or request was refused'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -l cold -d 'Neither use nor leave a sandbox booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand batch-share" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand batch-share" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand cp" -l max-size -d 'Refuse to take more than this out' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand cp" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand cp" -l overwrite -d 'Coming out, replace a file that exists'
complete -c sandbox -n "__fish_sandbox_using_subcommand cp" -l accept -d 'Also let out files that the host\'s tools run unprompted'
complete -c sandbox -n "__fish_sandbox_using_subcommand cp" -l apply-on-failure -d 'With --write apply, apply the changes of a command that failed too'
complete -c sandbox -n "__fish_sandbox_using_subcommand cp" -s q -l quiet -d 'Say nothing of refusals and held changes'
complete -c sandbox -n "__fish_sandbox_using_subcommand cp" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l profile -d 'Start from a named policy: default, strict, agent, or one from your config' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l allow -d 'Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l add-host -d 'Resolve NAME to IP, whatever its range; it still needs --allow' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l publish -d 'Serve a port of the sandbox on the host\'s loopback' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l env -d 'Pass a variable from the host, or set it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l secret -d 'Let the command use the host\'s variable NAME towards HOST, without ever holding it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l mount -d 'Show a host path, read-only unless it ends in :rw' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l hide -d 'Hide paths of the checkout, written as in .gitignore' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l write -d 'Hold changes for review (the default), apply them on success, discard them, or write them directly' -r -f -a "review\t''
apply\t''
discard\t''
direct\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l memory -d 'Cap memory, files in /tmp included, such as 512m or 4g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l cpus -d 'Cap the CPUs in use, such as 2 or 0.5' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l pids -d 'Cap the number of processes and threads' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l disk -d 'Cap what the command may write to disk, such as 10g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l timeout -d 'End the command after this long, such as 90s or 1h30m, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l image -d 'Use an OCI image as the root, in place of the host\'s toolchains' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l platform -d 'How gVisor intercepts system calls' -r -f -a "systrap\t''
kvm\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l apply-on-failure -d 'With --write apply, apply the changes of a command that failed too'
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l fail-on-deny -d 'Fail if any connection or request was refused'
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -l cold -d 'Neither use nor leave a sandbox booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand mcp" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l profile -d 'Start from a named policy: default, strict, agent, or one from your config' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l allow -d 'Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l add-host -d 'Resolve NAME to IP, whatever its range; it still needs --allow' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l publish -d 'Serve a port of the sandbox on the host\'s loopback' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l env -d 'Pass a variable from the host, or set it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l secret -d 'Let the command use the host\'s variable NAME towards HOST, without ever holding it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l mount -d 'Show a host path, read-only unless it ends in :rw' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l hide -d 'Hide paths of the checkout, written as in .gitignore' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l write -d 'Hold changes for review (the default), apply them on success, discard them, or write them directly' -r -f -a "review\t''
apply\t''
discard\t''
direct\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l memory -d 'Cap memory, files in /tmp included, such as 512m or 4g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l cpus -d 'Cap the CPUs in use, such as 2 or 0.5' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l pids -d 'Cap the number of processes and threads' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l disk -d 'Cap what the command may write to disk, such as 10g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l timeout -d 'End the command after this long, such as 90s or 1h30m, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l image -d 'Use an OCI image as the root, in place of the host\'s toolchains' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l platform -d 'How gVisor intercepts system calls' -r -f -a "systrap\t''
kvm\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l fail-on-deny -d 'Fail if any connection or request was refused'
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -l cold -d 'Neither use nor leave a sandbox booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand hook" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l folder -r -f -a "given\t'In the caller\'s folder'
last\t'Where the last command of the next kind ended'
kept\t'There too, and its own `cd` lasts'"
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l profile -d 'Start from a named policy: default, strict, agent, or one from your config' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l allow -d 'Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l add-host -d 'Resolve NAME to IP, whatever its range; it still needs --allow' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l publish -d 'Serve a port of the sandbox on the host\'s loopback' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l env -d 'Pass a variable from the host, or set it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l secret -d 'Let the command use the host\'s variable NAME towards HOST, without ever holding it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l mount -d 'Show a host path, read-only unless it ends in :rw' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l hide -d 'Hide paths of the checkout, written as in .gitignore' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l write -d 'Hold changes for review (the default), apply them on success, discard them, or write them directly' -r -f -a "review\t''
apply\t''
discard\t''
direct\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l memory -d 'Cap memory, files in /tmp included, such as 512m or 4g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l cpus -d 'Cap the CPUs in use, such as 2 or 0.5' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l pids -d 'Cap the number of processes and threads' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l disk -d 'Cap what the command may write to disk, such as 10g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l timeout -d 'End the command after this long, such as 90s or 1h30m, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l image -d 'Use an OCI image as the root, in place of the host\'s toolchains' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l platform -d 'How gVisor intercepts system calls' -r -f -a "systrap\t''
kvm\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l apply-on-failure -d 'With --write apply, apply the changes of a command that failed too'
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -s q -l quiet -d 'Say nothing of refusals and held changes'
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l fail-on-deny -d 'Fail if any connection or request was refused'
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -l cold -d 'Neither use nor leave a sandbox booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand hooked" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l profile -d 'Start from a named policy: default, strict, agent, or one from your config' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l allow -d 'Let the command reach a host: [METHOD ]host[:port][/path*], *.host, localhost:PORT, or a preset such as @npm' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l add-host -d 'Resolve NAME to IP, whatever its range; it still needs --allow' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l publish -d 'Serve a port of the sandbox on the host\'s loopback' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l env -d 'Pass a variable from the host, or set it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l secret -d 'Let the command use the host\'s variable NAME towards HOST, without ever holding it' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l mount -d 'Show a host path, read-only unless it ends in :rw' -r -F
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l hide -d 'Hide paths of the checkout, written as in .gitignore' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l write -d 'Hold changes for review (the default), apply them on success, discard them, or write them directly' -r -f -a "review\t''
apply\t''
discard\t''
direct\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l memory -d 'Cap memory, files in /tmp included, such as 512m or 4g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l cpus -d 'Cap the CPUs in use, such as 2 or 0.5' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l pids -d 'Cap the number of processes and threads' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l disk -d 'Cap what the command may write to disk, such as 10g' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l timeout -d 'End the command after this long, such as 90s or 1h30m, with exit status 124' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l image -d 'Use an OCI image as the root, in place of the host\'s toolchains' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l platform -d 'How gVisor intercepts system calls' -r -f -a "systrap\t''
kvm\t''"
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l json -d 'Print JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l fail-on-deny -d 'Fail if any connection or request was refused'
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -l cold -d 'Neither use nor leave a sandbox booted ahead of time'
complete -c sandbox -n "__fish_sandbox_using_subcommand policy" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand trust" -l ref -d 'Trust the file as it is at this git revision, such as the base branch of a pull request' -r
complete -c sandbox -n "__fish_sandbox_using_subcommand trust" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand trust" -l revoke -d 'Stop trusting the file'
complete -c sandbox -n "__fish_sandbox_using_subcommand trust" -s y -l yes -d 'Do not ask first; without a terminal, or with --json, nothing is asked either'
complete -c sandbox -n "__fish_sandbox_using_subcommand trust" -l json -d 'Print JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand trust" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand setup" -l from -d 'Use only this source [default: upstream, then apt]' -r -f -a "apt\t'The distribution\'s archive, through this machine\'s apt'
upstream\t'gVisor\'s latest release'"
complete -c sandbox -n "__fish_sandbox_using_subcommand setup" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand setup" -l json -d 'Print the result as JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand setup" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c sandbox -n "__fish_sandbox_using_subcommand doctor" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand doctor" -l json -d 'Print the checks as JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand doctor" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand gc" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand gc" -l images -d 'Remove every image that no sandbox is using, not only those unused for 30 days'
complete -c sandbox -n "__fish_sandbox_using_subcommand gc" -l dry-run -d 'Only say what would be removed'
complete -c sandbox -n "__fish_sandbox_using_subcommand gc" -l json -d 'Print the result as JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand gc" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand pull" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand pull" -l json -d 'Print the image as JSON'
complete -c sandbox -n "__fish_sandbox_using_subcommand pull" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand completions" -s C -d 'Work as if started in DIR' -r -f -a "(__fish_complete_directories)"
complete -c sandbox -n "__fish_sandbox_using_subcommand completions" -s h -l help -d 'Print help'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "run" -d 'Run one command in a fresh sandbox'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "start" -d 'Start a sandbox that lives on, for `sandbox exec`'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "exec" -d 'Run a command in a sandbox that `sandbox start` has started'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "stop" -d 'End a long-lived sandbox, keeping its changes in the draft'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "ps" -d 'List the sandboxes that are running, and the spares'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "bundle" -d 'Write an OCI bundle for a command, to read or to run with plain runsc'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "status" -d 'List what the draft changes'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "diff" -d 'Show the draft as a patch'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "apply" -d 'Let changes out: into the checkout, a branch or a pull request'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "discard" -d 'Drop changes; with no PATH, everything the sandbox ever wrote here'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "undo" -d 'Take back the last apply, and return its changes to the draft'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "log" -d 'Show what a run executed, reached and changed'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "batch" -d 'Run one command over many repositories, each in a fresh clone and a sandbox of its own'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "batch-share"
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "cp" -d 'Copy a file or a folder into or out of a long-lived sandbox'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "mcp" -d 'Offer a sandbox to an agent, as an MCP server on stdin and stdout'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "hook" -d 'Make an agent\'s shell commands run in a sandbox; its settings call this'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "hooked" -d 'Run one command of an agent; `sandbox hook` writes this call'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "policy" -d 'Show what a command could see and do here, and where each setting came from'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "trust" -d 'Let the checkout\'s sandbox.toml loosen the sandbox, for as long as it stays unchanged'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "setup" -d 'Install or update runsc, without root'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "doctor" -d 'Try each requirement, and print the fix for any that fails'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "gc" -d 'Remove what is no longer needed, and show the space in use'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "pull" -d 'Fetch an image, or update a tag, and print its digest'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "completions" -d 'Print the completion script for a shell'
complete -c sandbox -n "__fish_sandbox_using_subcommand help; and not __fish_seen_subcommand_from run start exec stop ps bundle status diff apply discard undo log batch batch-share cp mcp hook hooked policy trust setup doctor gc pull completions help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
