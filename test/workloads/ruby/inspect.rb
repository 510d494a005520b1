# frozen_string_literal: true

# Runs RuboCop on a folder under stackprof, for some seconds of CPU time, once a line comes on its input.

require 'json'
require 'rubocop'
require 'stackprof'

def cpu_seconds = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def inspect_files(files, seconds)
  config = RuboCop::ConfigLoader.default_configuration
  deadline = cpu_seconds + seconds
  files.cycle do |file|
    team = RuboCop::Cop::Team.mobilize(RuboCop::Cop::Registry.global, config)
    team.investigate(RuboCop::ProcessedSource.from_file(file, 3.1))
    break if cpu_seconds > deadline
  end
end

files = Dir["#{ARGV[0]}/**/*.rb"].select { |file| File.size(file) < 30_000 }
inspect_files(files, 0)
puts 'ready'
$stdout.flush
$stdin.gets
profile = StackProf.run(mode: :cpu, ignore_gc: true) { inspect_files(files, ARGV[1].to_f) }
File.write('stackprof.json', JSON.dump(profile))
exit!(0)
