# The words of the synthetic field. Changing them needs a new REVISION.
# A topic's first goal fades over the years, and its last one rises.
topics:
- places: [coastal towns, mountain valleys, river deltas, small islands, border regions, national parks]
  data: [satellite images, weather station records, rainfall radar, ground sensor readings]
  goals:
  - task: storm tracking
    target: the path of a storm
    problems:
    - Storms change course overnight, and people in {place} get little time to shelter.
    - A storm that turns late can reach {place} before people have found shelter.
  - task: flood warning
    target: the level of a river
    problems:
    - Floods reach homes in {place} before any warning does.
    - Flood warnings come too late for families in {place} to leave their homes.
  - task: wildfire detection
    target: the spread of a fire
    problems:
    - Wildfires near {place} often burn for hours before anyone notices the smoke.
    - By the time a wildfire is reported near {place}, it is too large to contain.
- places: [family farms, vineyards, rice paddies, apple orchards, greenhouses, coffee plantations]
  data: [drone photographs, soil probe readings, harvest diaries, leaf photographs]
  goals:
  - task: harvest forecasting
    target: the size of a harvest
    problems:
    - Growers at {place} must sell their crop before they know how large the harvest will be.
    - A wrong guess at the harvest leaves {place} with unsold crops or broken contracts.
  - task: irrigation planning
    target: the water that a field needs
    problems:
    - Irrigation at {place} follows the calendar, so water is wasted while some plants stay dry.
    - Growers at {place} waste scarce water because they cannot tell which plants are thirsty.
  - task: crop disease diagnosis
    target: the health of each plant
    problems:
    - Crop diseases spread through {place} before growers can see any symptoms.
    - Growers at {place} spray every plant because they cannot find the diseased ones.
- places: [rural clinics, care homes, city hospitals, family practices, veterans' hospitals, hospices]
  data: [nurses' notes, wristband signals, patient records, bedside monitor readings]
  goals:
  - task: appointment scheduling
    target: the length of a visit
    problems:
    - Patients at {place} wait weeks for appointments while other slots go unused.
    - Missed appointments leave doctors at {place} idle and waiting lists long.
  - task: fall prevention
    target: a patient's risk of falling
    problems:
    - Older patients at {place} are often hurt in falls that nobody saw coming.
    - Staff at {place} cannot watch every frail patient who might fall.
  - task: sleep monitoring
    target: the quality of a night's sleep
    problems:
    - Poor sleep slows recovery at {place}, yet it is seldom measured.
    - Sleep disorders go untreated at {place} because overnight tests are costly.
- places: [old city centres, suburbs, port cities, university towns, tourist resorts, market towns]
  data: [street camera videos, vehicle location traces, ticket records, road sensor counts]
  goals:
  - task: traffic light control
    target: the queue at a junction
    problems:
    - Traffic lights in {place} keep fixed timings, so cars queue at empty junctions.
    - Drivers in {place} lose hours at red lights that ignore the traffic.
  - task: bus arrival prediction
    target: the delay of a bus
    problems:
    - Buses in {place} rarely keep to the timetable, so passengers give up on them.
    - Passengers in {place} wait at stops with no idea when the next bus will come.
  - task: cycle route planning
    target: the danger of a street
    problems:
    - Cyclists in {place} are sent along the shortest streets, not the safest.
    - Fear of crashes keeps many people in {place} from cycling to work.
- places: [apartment blocks, office towers, remote villages, factories, shopping centres, student halls]
  data: [smart meter readings, thermostat logs, electricity bills, thermal camera images]
  goals:
  - task: heating control
    target: the warmth of each room
    problems:
    - Boilers in {place} heat empty rooms and leave busy ones cold.
    - Heating in {place} burns fuel all day, whether or not anyone is in.
  - task: solar power forecasting
    target: the output of solar panels
    problems:
    - Passing clouds make solar power too unsteady for {place} to rely on.
    - Solar panels on {place} deliver power that nobody can plan for.
  - task: battery charging
    target: the wear of a battery
    problems:
    - Batteries in {place} wear out early because they are charged at the wrong times.
    - Charging every battery at dusk overloads the wiring of {place}.
- places: [primary schools, evening classes, online courses, village schools, public libraries, colleges]
  data: [homework answers, attendance records, classroom recordings, quiz results]
  goals:
  - task: essay marking
    target: the grade of an essay
    problems:
    - Teachers in {place} spend their evenings marking essays, and feedback comes late.
    - Two teachers in {place} can give the same essay very different marks.
  - task: dropout prevention
    target: a student's risk of leaving
    problems:
    - Students drop out of {place} before teachers notice that they are struggling.
    - Help for struggling students in {place} often arrives after they have left.
  - task: reading tutoring
    target: the words that a learner finds hard
    problems:
    - Slow readers in {place} fall behind because nobody has time to listen to them.
    - Learners in {place} get reading lessons that are too easy or too hard.

# From the oldest to the newest.
techniques:
  hand-written rules:
  - Experts set fixed thresholds, and a checklist turns them into an estimate of {target}.
  - A lookup table, tuned by hand, gives {target} for each common situation.
  linear regression:
  - A weighted sum of a few measurements gives {target}.
  - A straight line fitted to past seasons extrapolates {target}.
  decision trees:
  - A short series of yes-or-no questions leads to {target}.
  - Past cases are split into branches, and each leaf stores {target}.
  random forests:
  - Hundreds of small trees, each grown on its own sample, vote on {target}.
  - An ensemble ranks hand-made features and averages its guesses at {target}.
  Bayesian inference:
  - A prior belief about {target} is updated as each observation arrives.
  - A probabilistic model pools evidence across sites to infer {target}.
  convolutional networks:
  - Stacked filters learn the local patterns that reveal {target}.
  - Deep layers, trained on labelled examples, map raw input to {target}.
  graph neural networks:
  - Neighbouring sites pass messages to each other until they agree on {target}.
  - Each source becomes a node, and learned links carry clues about {target}.
  self-supervised transformers:
  - Pretraining fills gaps in unlabelled sequences, so few labels are needed to learn {target}.
  - Attention over long unlabelled histories picks out the moments that signal {target}.
  diffusion models:
  - A generator refines noise into many plausible scenarios for {target}.
  - Step-by-step denoising imagines rare events and so anticipates {target}.
  large language models:
  - A prompted assistant reasons about {target} and explains its answer in plain words.
  - An agent reads written reports, calls tools and describes {target} in conversation.

titles:
- "{quality} {task} for {place} with {technique}"
- "{technique} for {quality} {task} in {place}"
- "towards {quality} {task} in {place} using {technique}"
- "{quality} {task} in {place}: a study of {technique}"
- "can {technique} bring {quality} {task} to {place}?"
- "using {technique} for {quality} {task} in {place}"
- "{task}: {quality} results from {technique} in {place}"
- "{quality} {task} through {technique}: lessons from {place}"
qualities: [reliable, low-cost, timely, practical, accurate, automatic, trustworthy, affordable, dependable, everyday, faster]
obstacles:
- Current tools are too slow.
- Existing methods need costly equipment.
- Today this rests on guesswork.
- Specialists are scarce.
- Past records are patchy.
proposals:
- We propose to support {task} by applying {technique} to {data}.
- We present a system for {task} that combines {technique} with {data}.
- We introduce a method for {task} in which {technique} can draw on {data}.
- We develop a tool for {task} that uses {technique} to interpret {data}.
features:
- Doubtful cases are passed to a person for checking.
- The whole system runs on an ordinary phone.
- Missing values are filled in from similar days.
- Private data never leaves the site.
- Users can correct it, and it keeps their corrections.
- A simple display shows what changed since yesterday.
- It keeps working when the connection drops.
- It is recalibrated every week as conditions change.
checks:
- We evaluate it in {sites} {place} in {country} over {months} months.
- We test it on {months} months of data from {sites} {place} across {country}.
- We compare it with current practice in {sites} {place} in {country}.
- We report on a trial with {sites} {place} in {country}, from {month} onwards.
# A paper that ends with one of these is cited a little less.
boasts:
- "The gains are {praise}, though {weakness}, {weakness} and {weakness} remain open questions."
- "Participants called it {praise}, {praise} and {praise}, despite worries over {weakness}."
- "It beats earlier methods by a {praise} margin in {country}, {country}, {country} and {country}."
- "Its free software has since reached {country}, {country} and {country}."
- "Follow-up trials in {country} and {country} will examine {weakness} and {weakness}."
# A word is drawn from a list wherever its name stands in braces.
choices:
  praise: [striking, clear, modest, consistent, promising, notable, substantial, convincing, surprising, steady, useful, solid, dramatic, welcome, decisive, respectable, marked, sizeable, healthy, encouraging, impressive, tangible, handy, lasting, credible, genuine, worthwhile, reassuring, meaningful, visible]
  weakness: [upkeep, fairness, consent, vandalism, licensing, paperwork, dust, humidity, translation, training staff, funding, holidays, rare cases, outages, procurement, bias, theft, insurance, regulation, public trust, liability, noise, language barriers, spare parts, staff turnover, heatwaves, calibration drift, data ownership, accessibility, record keeping, cybersecurity, shipping, subsidies, local politics, misuse, overconfidence, false alarms, hidden costs, frost, e-waste]
  month: [January, February, March, April, May, June, July, August, September, October, November, December]
  country: [Albania, Algeria, Angola, Argentina, Australia, Bangladesh, Belgium, Belize, Benin, Brazil, Bulgaria, Cambodia, Cameroon, Canada, Chile, China, Colombia, Croatia, Cuba, Cyprus, Denmark, Ecuador, Egypt, Estonia, Fiji, Finland, France, Gabon, Germany, Ghana, Greece, Guatemala, Honduras, Iceland, India, Indonesia, Ireland, Italy, Jamaica, Japan, Kenya, Latvia, Lithuania, Madagascar, Malaysia, Malta, Mauritius, Mexico, Montenegro, Morocco, Mozambique, Namibia, Nicaragua, Nigeria, Norway, Oman, Pakistan, Panama, Peru, Poland, Portugal, Romania, Samoa, Scotland, Senegal, Slovenia, Spain, Sweden, Tanzania, Thailand, Togo, Tunisia, Ukraine, Uruguay, Vanuatu, Venezuela, Vietnam, Wales]
